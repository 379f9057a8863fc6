//! Finds the longest Collatz chain that starts below a million.

use std::ops::Range;

use gpupool::{Options, Pool, Reduce};

struct LongestChain;

impl Reduce for LongestChain {
    /// The steps, and where they start.
    type Output = (u32, u128);

    fn run(&self, starts: Range<u128>) -> Self::Output {
        let steps = |mut n: u128| {
            let mut steps = 0;
            while n > 1 {
                n = if n.is_multiple_of(2) { n / 2 } else { 3 * n + 1 };
                steps += 1;
            }
            steps
        };
        starts.map(|start| (steps(start), start)).max().unwrap_or_default()
    }

    fn merge(&self, a: Self::Output, b: Self::Output) -> Self::Output {
        a.max(b)
    }

    // With a name, a long run saves its progress, and running it again resumes it.
    fn name(&self) -> Option<String> {
        Some("longest Collatz chain, version 1".into())
    }
}

fn main() -> gpupool::Result<()> {
    let pool = Pool::new("cpu")?;
    let (steps, start) = pool.reduce(LongestChain, 1..1_000_000, &Options::default())?.result;
    println!("{start} takes {steps} steps");
    assert_eq!((start, steps), (837_799, 524));
    Ok(())
}
