//! The command line: arguments, printing and exit codes.

mod args;
mod available;
mod commands;
mod explain;
mod files;
mod fit;
mod labels;
mod progress;
mod run;
mod setup;
mod shader;
mod verify;
mod wildcards;

use crate::ErrorKind;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use self::args::{Cli, CliCommand};
use self::progress::say;
use crate::base::interrupt;
use crate::{Error, probe};

/// The verdict of a command that ran to its end. `Yes` exits with 0, `No` with 1, and `Unknown` with 2.
#[derive(Clone, Copy)]
enum Answer {
    Yes,
    No,
    Unknown,
}

impl Answer {
    fn of(yes: bool) -> Self {
        if yes { Self::Yes } else { Self::No }
    }
}

/// Runs the `vramceil` command with this process's arguments.
pub fn main() -> ExitCode {
    let Cli { command, format } = Cli::parse();
    // The other commands have no worker to stop and no partial table to print, so Ctrl-C simply ends them.
    if matches!(
        command,
        CliCommand::Run { .. }
            | CliCommand::Bench { .. }
            | CliCommand::Ceiling { .. }
            | CliCommand::Verify { .. }
    ) {
        interrupt::install();
    }
    let result = match &command {
        CliCommand::Adapters { adapter } => commands::adapters(adapter.as_deref(), format),
        CliCommand::Run { list: true, suite, .. } => run::list(suite, format),
        CliCommand::Run { list: false, resume, suite, measuring } => {
            run::run(suite, resume.as_deref(), measuring, format)
        }
        CliCommand::Bench { extras, name, shape, measuring, kernels } => {
            commands::bench(extras, &name.workload, shape, measuring, kernels, format)
        }
        CliCommand::Ceiling { name, search, measuring, kernels } => {
            commands::ceiling(&name.workload, search, measuring, kernels, format)
        }
        CliCommand::Verify { cases, target, kernels } => verify::verify(cases, target, kernels, format),
        CliCommand::Table { files, safe, names } => files::table(files, *safe, names, format),
        CliCommand::Compare { base, new, gate } => files::compare(base, new, gate, format),
        CliCommand::Report { files, out, svg, names } => files::report(files, out, svg.as_deref(), names),
        CliCommand::Fit { model, runtime, table, card, settings } => {
            fit::fit(model.as_deref(), *runtime, *table, card, settings, format)
        }
        CliCommand::Explain { log, model, card, memory, runtime, settings } => explain::explain(
            log,
            model.as_deref(),
            memory.or(card.map(|card| card.usable_bytes)),
            *runtime,
            settings,
            format,
        ),
        CliCommand::Shader { kernel: None, .. } => shader::list(format),
        CliCommand::Shader { kernel: Some(kernel), workload, op, shape } => {
            shader::source(kernel, workload.as_deref(), op.as_deref(), shape)
        }
        CliCommand::Completions { shell } => completions(*shell),
        CliCommand::Worker => {
            probe::serve();
            Ok(Answer::Yes)
        }
    };
    ExitCode::from(match result {
        Ok(Answer::Yes) => 0,
        Ok(Answer::No) => 1,
        Ok(Answer::Unknown) => 2,
        Err(error) if error.kind() == ErrorKind::Interrupted => {
            say("Interrupted.");
            interrupt::EXIT_CODE
        }
        Err(error) => {
            say(&format!("error: {error}"));
            match error.kind() {
                ErrorKind::Input => 2,
                ErrorKind::Environment => 3,
                _ => 1,
            }
        }
    })
}

fn completions(shell: clap_complete::Shell) -> Result<Answer, Error> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "vramceil", &mut script);
    print(&String::from_utf8_lossy(&script))?;
    Ok(Answer::Yes)
}

/// Prints to standard output. A closed pipe is not an error, because a reader such as `head` closes it once
/// it has seen enough.
fn print(text: &str) -> Result<(), Error> {
    let mut stdout = io::stdout();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Error::environment(
            format_args!("cannot print the results: {error}"),
            "send them somewhere with room",
        )),
        _ => Ok(()),
    }
}
