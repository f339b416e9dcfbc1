//! Reads a card's power, temperature and clock. A sensor that is absent, or refuses to be read, gives no figure.

mod hwmon;
mod nvml;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use self::hwmon::Hwmon;
use self::nvml::NvmlCard;
use crate::compute::adapter::Adapter;

const PERIOD: Duration = Duration::from_millis(100);
/// How long the first reading may take. NVML needs seconds to start on a machine with many cards.
const OPEN_TIMEOUT: Duration = Duration::from_secs(10);

/// Why the driver says that it is holding the clock down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Throttle {
    PowerLimit,
    Thermal,
    /// The hardware's own protection, against heat or a failing supply.
    Hardware,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reading {
    pub power_w: Option<f64>,
    pub temperature_c: Option<f64>,
    pub clock_mhz: Option<f64>,
    pub throttles: BTreeSet<Throttle>,
    /// The generation of PCIe and the number of lanes. Both can be lower while the card is idle.
    pub link: Option<(u32, u32)>,
}

/// A card's sensors. A thread reads them until this is dropped, so a driver that hangs in a read holds up nothing else.
pub struct Sensors {
    readings: Receiver<(Instant, Reading)>,
    pub has_power: bool,
}

impl Sensors {
    pub fn open(adapter: &Adapter) -> Option<Self> {
        let (adapter, (sender, readings)) = (adapter.clone(), mpsc::channel());
        std::thread::spawn(move || {
            let mut read = reader(&adapter)?;
            // A counter of energy gives a power only from its second reading on.
            read();
            loop {
                std::thread::sleep(PERIOD);
                let reading = read();
                if sender.send((Instant::now(), reading)).is_err() {
                    return Some(());
                }
            }
        });
        let (_, first) = readings.recv_timeout(OPEN_TIMEOUT).ok()?;
        Some(Self { readings, has_power: first.power_w.is_some() })
    }

    /// The readings since the last call, each with its time.
    pub fn take(&self) -> impl Iterator<Item = (Instant, Reading)> {
        self.readings.try_iter()
    }
}

fn reader(adapter: &Adapter) -> Option<Box<dyn FnMut() -> Reading>> {
    if let Some(card) = NvmlCard::of(adapter) {
        return Some(Box::new(move || card.read()));
    }
    let mut hwmon = Hwmon::of(adapter, Path::new("/sys/bus/pci/devices"))?;
    Some(Box::new(move || hwmon.read(Instant::now())))
}
