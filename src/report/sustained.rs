//! What `bench --sustain` prints: the speed and the sensors in each tenth of the time.

use super::{Sheet, words};
use crate::results::{Row, Trace};

const PARTS: usize = 10;
/// The length of the highest speed's bar, in characters.
const BAR: f64 = 24.0;

/// Returns `None` if the row's step was not sustained.
pub fn sustained(Row { sustained, timed, .. }: &Row) -> Option<Sheet> {
    let (seconds, speeds, unit) =
        (sustained.sustained_s?, sustained.speed_trace.as_ref()?, timed.speed_unit?);
    let speeds = Vec::from_iter((0..PARTS).map(|part| speeds.mean(part, PARTS).unwrap_or_default()));
    let highest = speeds.iter().copied().fold(0.0, f64::max);
    let sensors = [
        ("power", "W", &sustained.power_trace),
        ("temperature", "°C", &sustained.temperature_trace),
        ("clock", "MHz", &sustained.clock_trace),
    ];
    let sensors = Vec::from_iter(
        sensors.iter().filter_map(|(name, unit, trace)| Some((*name, *unit, trace.as_ref()?))),
    );
    let row = |(part, &speed): (usize, &f64)| {
        let end = format!("{:.*} s", usize::from(seconds < 50.0), seconds * (part + 1) as f64 / PARTS as f64);
        let sensor = |&(_, unit, trace): &(_, _, &Trace)| {
            trace.mean(part, PARTS).map(|figure| words::sensor(figure, unit)).unwrap_or_default()
        };
        let bar = "█".repeat((BAR * speed / highest).round() as usize);
        [end, words::in_unit(speed, unit), bar].into_iter().chain(sensors.iter().map(sensor)).collect()
    };
    let names = ["up to", "speed", ""].into_iter().chain(sensors.iter().map(|&(name, ..)| name));
    let no_sensor = sensors.is_empty().then(|| "No sensor could be read for this adapter.".into());
    Some(Sheet {
        title: "Sustained".into(),
        header: names.map(String::from).collect(),
        figures: [0, 1].into_iter().chain(3..3 + sensors.len()).collect(),
        rows: speeds.iter().enumerate().map(row).collect(),
        notes: words::lasting(sustained).into_iter().chain(no_sensor).collect(),
        ..Sheet::default()
    })
}
