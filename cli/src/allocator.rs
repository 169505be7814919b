//! The settings of the allocator that `main` chooses.

use std::os::unix::process::CommandExt;
use std::process::Command;

/// No huge pages, and freed memory goes back at once.
const FRUGAL: [&str; 2] = ["MIMALLOC_ALLOW_THP", "MIMALLOC_PURGE_DELAY"];

/// Trades the allocator's speed for a third of a small process's memory. It reads its settings before
/// `main`, so this starts the process anew. If that fails, the process only stays larger.
pub(crate) fn be_frugal() {
    if FRUGAL.iter().all(|name| std::env::var_os(name).is_none())
        && let Ok(program) = std::env::current_exe()
    {
        drop(
            Command::new(program)
                .args(std::env::args_os().skip(1))
                .envs(FRUGAL.map(|name| (name, "0")))
                .exec(),
        );
    }
}
