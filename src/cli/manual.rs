//! Help: shell completions and man pages, made from the flag definitions, and the page on warnings.

use std::path::PathBuf;

use clap::Command;

use super::output;
use crate::error::{Context, Result};

/// Print a completion script for a shell
#[derive(clap::Args)]
pub struct CompletionsArgs {
    shell: clap_complete::Shell,
}

/// Print the man page, or write one for each command into a folder
#[derive(clap::Args)]
pub struct ManArgs {
    folder: Option<PathBuf>,
}

/// Say what to do about `unclear` or a warning
#[derive(clap::Args)]
pub struct WarningsArgs {
    /// A reason or a warning's code, such as noisy [default: all of them]
    code: Option<String>,
}

pub fn warnings(args: &WarningsArgs) -> Result<()> {
    output::print(&crate::report::warnings::render(args.code.as_deref())?)
}

pub fn completions(args: &CompletionsArgs, cli: Command) -> Result<()> {
    // The generators would offer the hidden commands too.
    let visible = cli
        .get_subcommands()
        .filter(|command| !command.is_hide_set())
        .cloned();
    let mut cli = Command::new("spectax")
        .version(env!("CARGO_PKG_VERSION"))
        .subcommands(visible);
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut cli, "spectax", &mut script);
    output::print(&String::from_utf8_lossy(&script))
}

pub fn man(args: &ManArgs, cli: Command) -> Result<()> {
    let cli = examples_in_description(cli);
    if let Some(folder) = &args.folder {
        let written =
            std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(cli, folder));
        written.bad_input(format_args!("write man pages into {}", folder.display()))?;
    } else {
        let mut page = Vec::new();
        clap_mangen::Man::new(cli)
            .render(&mut page)
            .cannot("make the man page")?;
        output::print(&String::from_utf8_lossy(&page))?;
    }
    Ok(())
}

/// A man page has no place before its name, where `--help` puts the examples.
fn examples_in_description(command: Command) -> Command {
    let parts = [command.get_about(), command.get_before_help()];
    let description = crate::prose::join(parts.into_iter().flatten(), "\n\n");
    command
        .long_about(description)
        .mut_subcommands(examples_in_description)
}
