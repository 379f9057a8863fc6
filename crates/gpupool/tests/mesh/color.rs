//! Replicas on workers.

use rustix::process::Signal;

use crate::command::count;
use crate::process::{Process, home_with_key, traced};
use crate::rows::take;

const JOB: &str = "color g --steps 1000000 --replicas 6 --json -o out --key key --devices";

fn outlives_a_worker(devices: [&str; 2]) {
    let home = home_with_key();
    home.write("g", include_bytes!("../v1/graph.txt"));
    home.run(&format!("{JOB} cpu")).json(0);
    let expected = take(&home, "out");
    let [(doomed, first), (_other, second)] =
        devices.map(|devices| Process::worker(&home, devices));
    let mut client = Process::start(traced(home.command(&format!("{JOB} {first},{second}"))));
    for _ in 0..2 {
        client.hear(&["chunk", first.trim_start_matches("tcp://")]);
    }
    doomed.signal(Signal::KILL);
    let outcome = client.finish().json(0);
    assert!(
        outcome["run"]["devices"]
            .as_array()
            .unwrap()
            .iter()
            .all(|share| count(&share["units"]) > 0)
    );
    assert!(take(&home, "out") == expected);
}

#[test]
fn replicas_outlive_their_worker_and_give_the_local_coloring() {
    outlives_a_worker(["cpu@2", "cpu@1"]);
}

#[test]
#[ignore = "needs an H100"]
fn gpu_workers_give_the_local_coloring() {
    outlives_a_worker(["cpu@2", "cuda:0@32"]);
}
