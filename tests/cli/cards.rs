//! Comparisons and predictions against what is measured on virtual cards.

use tempfile::NamedTempFile;

use crate::common::{path, rows, run};
use crate::linux::on_card;
use crate::sheet::on;

fn measured_memory(mib: u64) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    run(on_card("ceiling memory --max-memory 1GiB --out", mib, "refuse").arg(file.path()), 0);
    file
}

#[test]
fn a_smaller_card_is_a_regression_and_a_file_against_itself_is_not() {
    let (large, small) = (measured_memory(600), measured_memory(400));
    let found = run(&mut on("compare --format json", &[&large, &small]), 1).json().remove(0);
    assert_eq!(found["ceiling_change"], "regressed");
    assert!((0.65..0.68).contains(&found["ceiling_ratio"].as_f64().unwrap()), "{found}");
    assert_eq!(rows(&mut on("compare", &[&large, &large]))[0]["ceiling_change"], "same");
}

#[test]
fn fit_predicts_a_measured_ceiling_and_its_advice_fits() {
    const CARD_MIB: u64 = 400;
    const SHAPE: &str =
        "layer --pass train --layers 3 --hidden 256 --heads 4 --ffn 1024 --seq 256 --attention naive";
    let sampled =
        |words: String| on_card(&format!("{words} --step-limit 0.000001 --no-tune"), CARD_MIB, "refuse");
    let usable = measured_memory(CARD_MIB);
    let fit = run(
        &mut on(&format!("fit {SHAPE} --batch 24 --runtime wgpu --format json --results"), &[&usable]),
        1,
    )
    .object();
    let ceiling =
        rows(&mut sampled(format!("ceiling {SHAPE} --max-memory 1GiB")))[0]["ceiling"].as_u64().unwrap();
    assert!((ceiling - 1..=ceiling).contains(&fit["max_batch"].as_u64().unwrap()), "{ceiling}: {fit}");

    // A search that is capped at the advice's bytes reaches its size only if that fits.
    for advice in &fit["advice"].as_array().unwrap()[..2] {
        let (flags, bytes) = (advice["flags"].as_str().unwrap(), &advice["peak_bytes"]);
        let found = rows(&mut sampled(format!("ceiling {SHAPE} {flags} --max-memory {bytes}"))).remove(0);
        assert_eq!(
            (&found["planned_bytes"], found["stopped_by"].as_str()),
            (bytes, Some("max_memory")),
            "{flags}"
        );
    }
}

#[test]
fn a_hybrid_and_a_latent_model_each_fill_a_card() {
    const CARD_MIB: u64 = 600;
    for model in ["qwen3.5", "deepseek-v3"] {
        let words = "ceiling --pass decode --grow batch --seq 512 --chunk 32 --layers 2 --step-limit 0.000001 --no-tune";
        let config = path(&format!("tests/fixtures/llama-cpp/small/{model}.json"));
        let found = rows(on_card(words, CARD_MIB, "refuse").arg(config)).remove(0);
        assert_eq!(
            (&found["bound"], &found["stopped_by"]),
            (&"exact".into(), &"driver_oom".into()),
            "{found}"
        );
        assert!(found["planned_bytes"].as_u64().unwrap() >= (CARD_MIB << 20) / 100 * 97, "{found}");
    }
}
