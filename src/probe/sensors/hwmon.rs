//! The sensors that Linux's drivers amdgpu, i915 and xe show in sysfs. The names and units are those of the kernel's
//! `gpu/amdgpu/thermal`, `sysfs-driver-intel-i915-hwmon` and `sysfs-driver-intel-xe-hwmon`.

use std::path::{Path, PathBuf};
use std::time::Instant;

use super::{Reading, Throttle};
use crate::compute::adapter::{Adapter, AdapterKind};

/// The GT/s of a lane in each generation of PCIe.
const LANE_SPEEDS: [f64; 6] = [2.5, 5.0, 8.0, 16.0, 32.0, 64.0];
/// Intel's names for its reasons.
const THROTTLES: [(&str, Throttle); 7] = [
    ("pl1", Throttle::PowerLimit),
    ("pl2", Throttle::PowerLimit),
    ("pl4", Throttle::PowerLimit),
    ("thermal", Throttle::Thermal),
    ("ratl", Throttle::Thermal),
    ("vr_thermalert", Throttle::Thermal),
    ("prochot", Throttle::Hardware),
];

pub struct Hwmon {
    device: PathBuf,
    hwmon: Option<PathBuf>,
    /// i915's folder for the engine that computes.
    gt: Option<PathBuf>,
    /// The device at the card's end of the link to the host.
    port: Option<PathBuf>,
    /// The microjoules at the last reading, and its time.
    energy: Option<(f64, Instant)>,
}

impl Hwmon {
    pub fn of(adapter: &Adapter, pci_devices: &Path) -> Option<Self> {
        let address = Some(&adapter.pci_address).filter(|address| !address.is_empty())?;
        let device = pci_devices.join(address).canonicalize().ok()?;
        let folders =
            |name| device.join(name).read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        Some(Self {
            // i915 can have one more for each part of the chip.
            hwmon: folders("hwmon")
                .find(|hwmon| text(&hwmon.join("name")).is_some_and(|name| !name.contains("_gt"))),
            gt: folders("drm").map(|card| card.join("gt/gt0")).find(|gt| gt.is_dir()),
            port: (adapter.kind == AdapterKind::Discrete).then(|| port(&device).into()),
            energy: None,
            device,
        })
    }

    pub fn read(&mut self, now: Instant) -> Reading {
        let first = |names: &[&str]| names.iter().find_map(|name| number(&self.hwmon.as_ref()?.join(name)));
        let intel = |in_xe: &str, in_i915: &str| {
            number(&self.device.join("tile0/gt0/freq0").join(in_xe))
                .or_else(|| number(&self.gt.as_ref()?.join(in_i915)))
        };
        let holds =
            |name| intel(&format!("throttle/reason_{name}"), &format!("throttle_reason_{name}")) == Some(1.0);

        // The first counter is the whole card's. Some cards have only the second, which is the chip's.
        let energy = first(&["energy1_input", "energy2_input"]).map(|microjoules| (microjoules, now));
        let spent = energy
            .zip(self.energy)
            .map(|((now, at), (before, since))| (now - before) / (at - since).as_secs_f64());
        let microwatts = first(&["power1_average", "power1_input"]).or(spent);
        let reading = Reading {
            power_w: microwatts.filter(|&power| power > 0.0 && power.is_finite()).map(|power| power / 1e6),
            temperature_c: first(&["temp1_input", "temp2_input"]).map(|millidegrees| millidegrees / 1e3),
            clock_mhz: first(&["freq1_input"])
                .map(|hertz| hertz / 1e6)
                .or_else(|| intel("act_freq", "rps_act_freq_mhz")),
            throttles: THROTTLES.into_iter().filter(|&(name, _)| holds(name)).map(|(_, why)| why).collect(),
            link: self.port.as_deref().and_then(link),
        };
        self.energy = energy;
        reading
    }
}

/// Radeons and Arcs have a switch of their own, two bridges deep. The GPU behind it reports a link that is not the slot's.
fn port(device: &Path) -> &Path {
    let own = |folder: &&Path| text(&folder.join("vendor")) == text(&device.join("vendor"));
    device.ancestors().take(3).take_while(own).nth(2).unwrap_or(device)
}

fn link(port: &Path) -> Option<(u32, u32)> {
    let speed = number(&port.join("current_link_speed"))?;
    let (generation, _) = (1..).zip(LANE_SPEEDS).find(|&(_, known)| known == speed)?;
    Some((generation, number(&port.join("current_link_width")).filter(|&lanes| lanes >= 1.0)? as u32))
}

fn text(file: &Path) -> Option<String> {
    std::fs::read_to_string(file).ok()
}

/// The number that a file starts with.
fn number(file: &Path) -> Option<f64> {
    text(file)?.split_whitespace().next()?.parse().ok()
}

#[cfg(all(test, unix))]
mod tests {
    use std::time::Duration;

    use tempfile::TempDir;

    use super::*;

    /// Writes lines of `file=contents` under `folder`.
    fn write(folder: &Path, files: &str) {
        for (name, contents) in files.lines().filter_map(|line| line.trim().split_once('=')) {
            std::fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
            std::fs::write(folder.join(name), format!("{contents}\n")).unwrap();
        }
    }

    /// Adds a device at `place` in the tree of bridges, and lists it by its address as the kernel does.
    fn plug(sysfs: &TempDir, place: &str, files: &str) -> Adapter {
        let (folder, address) = (sysfs.path().join("tree").join(place), place.rsplit('/').next().unwrap());
        write(&folder, files);
        std::os::unix::fs::symlink(folder, sysfs.path().join(address)).unwrap();
        Adapter { pci_address: address.into(), kind: AdapterKind::Discrete, ..Adapter::default() }
    }

    fn read(sysfs: &TempDir, adapter: &Adapter) -> Option<Reading> {
        Some(Hwmon::of(adapter, sysfs.path())?.read(Instant::now()))
    }

    fn radeon(hwmon: u32, watts: u32) -> String {
        format!(
            "vendor=0x1002
            current_link_speed=16.0 GT/s PCIe
            current_link_width=16
            hwmon/hwmon{hwmon}/name=amdgpu
            hwmon/hwmon{hwmon}/power1_average={watts}000000
            hwmon/hwmon{hwmon}/temp1_input=61500
            hwmon/hwmon{hwmon}/freq1_input=2480000000"
        )
    }

    #[test]
    fn two_cards_are_told_apart_by_their_addresses_whatever_their_order() {
        let sysfs = TempDir::new().unwrap();
        let first = Adapter { index: 0, ..plug(&sysfs, "0000:0b:00.0", &radeon(1, 300)) };
        let second = Adapter { index: 1, ..plug(&sysfs, "0000:03:00.0", &radeon(0, 120)) };
        let expected = Reading {
            power_w: Some(300.0),
            temperature_c: Some(61.5),
            clock_mhz: Some(2480.0),
            link: Some((4, 16)),
            ..Reading::default()
        };
        assert_eq!(read(&sysfs, &first), Some(expected));
        assert_eq!(read(&sysfs, &second).unwrap().power_w, Some(120.0));
        assert_eq!(read(&sysfs, &Adapter { pci_address: String::new(), ..first.clone() }), None);
        assert_eq!(read(&sysfs, &Adapter { pci_address: "0000:04:00.0".into(), ..first }), None);
    }

    #[test]
    fn a_missing_sensor_or_a_refused_read_leaves_only_its_own_figure_out() {
        let sysfs = TempDir::new().unwrap();
        assert_eq!(read(&sysfs, &plug(&sysfs, "0000:01:00.0", "vendor=0x1002")), Some(Reading::default()));

        // Reading a folder fails even for root, as reading the sensor of a sleeping card does.
        let refusing = radeon(0, 300).replace("power1_average=", "power1_average/refused=");
        let found = read(&sysfs, &plug(&sysfs, "0000:02:00.0", &refusing)).unwrap();
        assert_eq!((found.power_w, found.temperature_c), (None, Some(61.5)));
    }

    #[test]
    fn the_link_is_the_slots_and_not_that_of_the_cards_own_switch() {
        let sysfs = TempDir::new().unwrap();
        plug(&sysfs, "0000:01:00.0", "vendor=0x1002\ncurrent_link_speed=8.0 GT/s PCIe\ncurrent_link_width=8");
        plug(&sysfs, "0000:01:00.0/0000:02:00.0", "vendor=0x1002");
        let card = plug(&sysfs, "0000:01:00.0/0000:02:00.0/0000:03:00.0", &radeon(0, 300));
        assert_eq!(read(&sysfs, &card).unwrap().link, Some((3, 8)));
        assert_eq!(read(&sysfs, &Adapter { kind: AdapterKind::Integrated, ..card }).unwrap().link, None);
    }

    #[test]
    fn a_throttled_arc_gives_its_reason_and_a_power_from_its_energy_under_both_drivers() {
        let xe = "hwmon/hwmon2/name=xe
            hwmon/hwmon2/temp2_input=95000
            tile0/gt0/freq0/act_freq=1200
            tile0/gt0/freq0/throttle/reason_pl1=0
            tile0/gt0/freq0/throttle/reason_thermal=1";
        let i915 = "hwmon/hwmon1/name=i915_gt0
            hwmon/hwmon1/energy1_input=7
            hwmon/hwmon2/name=i915
            hwmon/hwmon2/temp1_input=95000
            drm/card1/gt/gt0/rps_act_freq_mhz=1200
            drm/card1/gt/gt0/throttle_reason_thermal=1";
        for (files, counter) in [(xe, "energy2_input"), (i915, "energy1_input")] {
            let (sysfs, start) = (TempDir::new().unwrap(), Instant::now());
            let mut hwmon = Hwmon::of(&plug(&sysfs, "0000:03:00.0", files), sysfs.path()).unwrap();
            let mut read_at = |millis, joules: u32| {
                write(&sysfs.path().join("0000:03:00.0"), &format!("hwmon/hwmon2/{counter}={joules}000000"));
                hwmon.read(start + Duration::from_millis(millis))
            };
            assert_eq!(read_at(0, 5000).power_w, None);
            let expected = Reading {
                power_w: Some(180.0),
                temperature_c: Some(95.0),
                clock_mhz: Some(1200.0),
                throttles: [Throttle::Thermal].into(),
                link: None,
            };
            assert_eq!(read_at(500, 5090), expected);
            // A counter that stands still, or starts again, says nothing of the power.
            assert_eq!((read_at(600, 5090).power_w, read_at(700, 1).power_w), (None, None));
        }
    }
}
