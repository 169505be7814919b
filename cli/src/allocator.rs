//! Settings for mimalloc.

use std::os::unix::process::CommandExt;
use std::process::Command;

const HUGE_PAGES: &str = "MIMALLOC_ALLOW_THP";
const PURGE_DELAY: &str = "MIMALLOC_PURGE_DELAY";

/// Turns off huge pages, which cannot be returned while any part of them is in use.
pub(crate) fn use_small_pages() {
    set_to_zero(&[HUGE_PAGES]);
}

/// Also returns freed memory at once. That cuts a small process's memory by a third, at some cost
/// in speed.
pub(crate) fn reduce_memory() {
    set_to_zero(&[HUGE_PAGES, PURGE_DELAY]);
}

/// mimalloc reads its settings before `main`, so this re-executes the process. A failure is harmless.
fn set_to_zero(settings: &[&str]) {
    if settings.iter().all(|name| std::env::var_os(name).is_none())
        && let Ok(program) = std::env::current_exe()
    {
        drop(
            Command::new(program)
                .args(std::env::args_os().skip(1))
                .envs(settings.iter().map(|name| (name, "0")))
                .exec(),
        );
    }
}
