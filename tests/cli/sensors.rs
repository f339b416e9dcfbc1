//! Sensors against a stand-in for NVML, and sustained speeds against the truth of a paced virtual card.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::common::{build, read_csv, rows, run, unwrapped};
use crate::linux::{on_card, paced};
use crate::sheet::on;

const BENCH: &str = "bench gelu --kernel stream-256x16 --seq 64 --max-memory 2MiB";
const WORKGROUP_NS: u64 = 400_000;
const UUID: &str = "GPU-00112233-4455-6677-8899-aabbccddeeff";
const SENSED: [&str; 5] = ["power_w", "temperature_c", "clock_mhz", "per_joule", "throttle_reasons"];

/// The folder in which the loader finds the stand-in.
static NVML: LazyLock<PathBuf> = LazyLock::new(|| {
    let profile = if cfg!(debug_assertions) { "" } else { "--release" };
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("nvml");
    std::fs::create_dir_all(&folder).unwrap();
    let library = build("stand_in_nvml", &format!("--example stand_in_nvml {profile}"));
    std::fs::copy(library, folder.join("libnvidia-ml.so.1")).unwrap();
    folder
});

/// A command on a card of NVIDIA's that has `UUID` and sits on bus 11, in a machine whose NVML lists `cards`.
fn with_nvml(words: &str, cards: Value) -> Command {
    let mut command = on_card(words, 200, "refuse");
    command
        .env("VIRTUAL_CARD_DISCRETE", "1")
        .env("VIRTUAL_CARD_VENDOR", "10de")
        .env("VIRTUAL_CARD_UUID", UUID[4..].replace('-', ""))
        .env("VIRTUAL_CARD_BUS", "11")
        .env("LD_LIBRARY_PATH", &*NVML)
        .env("STAND_IN_NVML", cards.to_string());
    command
}

fn ours(changes: Value) -> Value {
    let mut card = json!({
        "uuid": UUID, "bus_id": "0000:0b:00.0", "milliwatts": 250_500, "celsius": 71, "megahertz": 2520, "reasons": 0,
        "generation": 4, "lanes": 16,
    });
    card.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    card
}

fn other() -> Value {
    ours(
        json!({"uuid": "GPU-other", "bus_id": "0000:01:00.0", "milliwatts": 19_000, "celsius": 30, "reasons": 0x20}),
    )
}

fn sensed(row: &Value) -> [Value; 3] {
    ["power_w", "temperature_c", "clock_mhz"].map(|column| row[column].clone())
}

#[test]
fn a_card_gets_its_own_sensors_by_its_uuid_or_its_address_whatever_nvmls_order() {
    let (by_uuid, by_address) = (ours(json!({"bus_id": "unknown"})), ours(json!({"uuid": "unknown"})));
    for cards in [json!([other(), by_uuid]), json!([by_address, other()])] {
        let row = rows(&mut with_nvml(BENCH, cards)).remove(0);
        assert_eq!(sensed(&row), [json!(250.5), json!(71.0), json!(2520.0)]);
        assert_eq!(
            [&row["pcie_generation"], &row["pcie_lanes"], &row["throttle_reasons"]],
            [&json!(4), &json!(16), &Value::Null]
        );
        let joules = row["speed"].as_f64().unwrap() / row["per_joule"].as_f64().unwrap();
        assert!((joules - 250.5).abs() < 0.01, "{row}");
    }
}

#[test]
fn a_missing_sensor_or_a_refused_read_leaves_its_cells_empty_and_nothing_fails() {
    let mut no_library = with_nvml(BENCH, json!([]));
    no_library.env_remove("LD_LIBRARY_PATH");
    for mut command in [no_library, with_nvml(BENCH, json!([other()]))] {
        let ran = run(command.args(["--format", "json"]), 0);
        assert!(SENSED.iter().all(|column| ran.json()[0][column].is_null()), "{}", ran.stdout);
        assert!(!ran.stderr.contains("warning"), "{}", ran.stderr);
    }
    let refusing = ours(json!({"milliwatts": "refused", "reasons": "refused", "megahertz": null}));
    let row = rows(&mut with_nvml(BENCH, json!([refusing]))).remove(0);
    assert_eq!((sensed(&row), &row["per_joule"]), ([Value::Null, json!(71.0), Value::Null], &Value::Null));
}

#[test]
fn a_throttled_run_says_so_in_its_rows_its_tables_and_its_page() {
    let (folder, cards) = (tempfile::tempdir().unwrap(), json!([ours(json!({"reasons": 0x24}))]));
    let words = "ceiling gelu --kernel stream-256x16 --seq 64 --batch 1 --max-memory 2MiB --out hot.csv";
    let printed = unwrapped(&run(with_nvml(words, cards).current_dir(&folder), 0).stdout);
    assert!(
        printed.contains("GB/J, 251 W, 71 °C, 2,520 MHz, throttled (power limit, thermal)."),
        "{printed}"
    );

    let row = rows(on("table hot.csv", &[]).current_dir(&folder)).remove(0);
    assert_eq!((&row["throttle_reasons"], &row["power_w"]), (&json!("power_limit+thermal"), &json!(250.5)));
    assert!(row["caveats"].as_str().unwrap().ends_with("+throttled"), "{row}");
    assert!(row["cpu"].is_string() && row["host_memory_bytes"].as_u64() > Some(1 << 30), "{row}");
    run(on("report hot.csv", &[]).current_dir(&folder), 0);
    let page = std::fs::read_to_string(folder.path().join("report.html")).unwrap();
    assert!(["PCIe 4.0 x16", "251 W", "throttled"].iter().all(|text| page.contains(text)));
}

#[test]
fn sampling_leaves_the_speed_alone_and_a_load_that_was_too_short_gets_no_watts() {
    // On the injected clock, two seconds of load pass in a moment.
    let speed = |cards| rows(&mut paced(with_nvml(BENCH, cards), 40 * WORKGROUP_NS)).remove(0);
    let (sampled, plain) = (speed(json!([ours(json!({}))])), speed(json!([])));
    assert!((sampled["speed"].as_f64().unwrap() / plain["speed"].as_f64().unwrap() - 1.0).abs() < 0.01);
    assert_eq!([&sampled["power_w"], &sampled["per_joule"]], [&Value::Null; 2]);
}

#[test]
fn the_sustained_share_is_that_of_a_steady_card_and_of_one_that_throttles() {
    let folder = tempfile::tempdir().unwrap();
    for (label, throttle_ms, truth) in [("Steady", "1e9", 1.0), ("Hot", "8000", 0.7)] {
        let words = format!("{BENCH} --sustain 20 --label {label} --out rows.csv");
        let mut command = paced(on_card(&words, 200, "refuse"), WORKGROUP_NS);
        command.env("VIRTUAL_CARD_RAMP_MS", "500").env("VIRTUAL_CARD_THROTTLE_MS", throttle_ms);
        let ran = run(command.current_dir(&folder), 0);
        assert_eq!(ran.stderr.matches(" of 20 s: ").count(), 10, "{}", ran.stderr);
        assert_eq!(ran.stdout.lines().filter(|line| line.contains('█')).count(), 10, "{}", ran.stdout);
        let row = read_csv(&folder.path().join("rows.csv")).pop().unwrap();
        assert!((row["sustained_share"].parse::<f64>().unwrap() - truth).abs() < 0.03, "{row:?}");
    }
    let table = rows(on("table rows.csv", &[]).current_dir(&folder));
    let slowed = |row: &Value| (row["card"].to_string(), row["caveats"].to_string().contains("slowed"));
    assert_eq!(
        Vec::from_iter(table.iter().map(slowed)),
        [(r#""Hot""#.into(), true), (r#""Steady""#.into(), false)]
    );
    run(on("report rows.csv --svg .", &[]).current_dir(&folder), 0);
    let chart = std::fs::read_to_string(folder.path().join("hot-sustained-gelu-batch-1-seq-64.svg")).unwrap();
    let said = format!("the speed was {:.0}%", 100.0 * table[0]["sustained_share"].as_f64().unwrap());
    assert!(chart.contains(&said) && chart.contains("slowed"), "{chart}");
}

#[test]
fn a_sustained_run_traces_its_sensors_and_one_of_too_few_steps_gives_no_share() {
    let row = rows(&mut with_nvml(&format!("{BENCH} --sustain 3"), json!([ours(json!({}))]))).remove(0);
    let watts = Vec::from_iter(row["power_trace"].as_str().unwrap().split('|'));
    assert!(watts.len() == 40 && watts[0].is_empty() && watts.contains(&"250.5"), "{watts:?}");

    let mut slow =
        paced(on_card(&format!("{BENCH} --sustain 2 --format json"), 200, "refuse"), 40 * WORKGROUP_NS);
    let ran = run(&mut slow, 0);
    assert!(
        ran.json()[0]["sustained_share"].is_null() && ran.stderr.contains("give --sustain 21 or more"),
        "{}",
        ran.stderr
    );
    assert!(
        run(&mut on_card(&format!("{BENCH} --sustain 5m"), 200, "refuse"), 2)
            .stderr
            .contains("from 1 to 86400")
    );
}
