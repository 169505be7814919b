//! What the benchmarks share.

use std::error::Error;
use std::time::Instant;

const RUNS: usize = 200;

pub(crate) type Outcome<T> = Result<T, Box<dyn Error>>;

/// Prints the median time of a run.
pub(crate) fn time(label: &str, run: impl Fn() -> Outcome<()>) -> Outcome<()> {
    let mut times = Vec::new();
    for _ in 0..RUNS {
        let start = Instant::now();
        run()?;
        times.push(start.elapsed());
    }
    times.sort();
    let median = times.get(RUNS / 2).ok_or("no runs")?;
    println!("{label}: {:.2} ms", 1e3 * median.as_secs_f64());
    Ok(())
}
