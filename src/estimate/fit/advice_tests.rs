//! Follows each piece of advice as a user would, by adding its flags to the command.

use clap::Parser;
use fastrand::Rng;

use super::{Available, Card, Fit, Overhead, Runtime, Setup, SetupFlags};
use crate::Error;
use crate::model::PRESETS;
use crate::workload::Request;

/// For each runtime, this many questions get advice.
const QUESTIONS: usize = 30;
const CARDS: [&str; 9] = ["gtx-1650", "4060", "3060", "t4", "mac-32gb", "4090", "a40", "a100", "h100"];
/// For each runtime, the groups of flags from each of which a question takes one or none.
#[rustfmt::skip]
const FLAGS: [(&str, &[&str]); 6] = [
    ("--runtime pytorch", &["--dtype f32|--dtype f16", "--weights nf4|--weights awq|--weights f32", "--prompt 100", "--attention eager", "--gpus 2|--gpus 6"]),
    ("--pass train", &["--dtype f32|--dtype bf16", "--lora 16|--lora 8 --weights nf4", "--optimizer adamw|--optimizer sgd", "--checkpoint", "--amp", "--loss chunked|--loss full", "--gpus 2|--gpus 6"]),
    ("--runtime llama.cpp", &["--weights q8_0|--weights iq3_m|--dtype f16", "--kv-dtype q8_0", "--attention naive", "--gpu-layers 20|--cpu-moe|--cpu-moe-layers 3", "--swa-full", "--gpus 2|--gpus 6"]),
    ("--runtime vllm", &["--weights f32|--weights fp8|--dtype f32", "--kv-dtype fp8", "--chunk 4096", "--gpu-memory-utilization 0.8", "--gpus 2"]),
    ("--runtime tensorflow", &["--optimizer sgd|--optimizer adamw", "--checkpoint"]),
    ("--runtime wgpu --layers 2", &["--pass train|--pass decode", "--weights q8_0", "--attention naive"]),
];

#[derive(Parser)]
#[command(args_override_self = true)]
struct Question {
    model: String,
    card: String,
    #[arg(long)]
    runtime: Option<Runtime>,
    #[command(flatten)]
    flags: SetupFlags,
}

fn answer(words: &str) -> Result<Fit, Error> {
    let Question { model, card, runtime, flags } = Question::parse_from(words.split_whitespace());
    let (model, card) =
        (Request::named_for_estimates(&model)?, Available::of_card(Card::named(&card).unwrap()));
    let setup = flags.applied_to(Setup::new(runtime.unwrap_or(flags.usual_runtime(&model)), model))?;
    Fit::new(card.holding(&setup), card.budget(Overhead::of(&setup)), &[])
}

fn question(random: &mut Rng, (runtime, groups): (&str, &[&str])) -> String {
    let (model, _) = random.choice(PRESETS).unwrap();
    let mut words = format!("fit {model} {} {runtime}", random.choice(CARDS).unwrap());
    for group in
        ["--batch 4|--batch 50", "--seq 512|--seq 3000|--seq 32k", "--seq 300|--seq 8k"].iter().chain(groups)
    {
        if random.u8(..3) == 0 {
            words += &format!(" {}", random.choice(Vec::from_iter(group.split('|'))).unwrap());
        }
    }
    words
}

#[test]
fn advice_that_is_followed_fits_at_the_figure_stated() {
    let advised = FLAGS.into_iter().flat_map(|flags| {
        let mut random = Rng::with_seed(7);
        let questions = std::iter::repeat_with(move || question(&mut random, flags));
        questions
            .filter_map(|words| Some((answer(&words).ok().filter(|fit| !fit.advice.is_empty())?, words)))
            .take(QUESTIONS)
    });
    for (first, words) in advised {
        for advice in &first.advice {
            let words = format!("{words} {}", advice.flags);
            let again = answer(&words).unwrap_or_else(|error| panic!("{words}: {error}"));
            assert!(again.fits && again.peak_bytes == advice.peak_bytes, "{words}");
            if advice.flags.contains("--gpus") {
                assert!(again.setup.gpus > first.setup.gpus, "{words}");
                let on_own_cards = answer(&format!("{words} --gpus {}", first.setup.gpus)).unwrap();
                assert!(!on_own_cards.fits, "{words} needs no more cards");
            }
        }
    }
}
