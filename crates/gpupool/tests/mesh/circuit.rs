//! Circuits on a worker.

use crate::command::count;
use crate::process::{Process, home_with_key};
use crate::rows::take;

fn a_worker_gives_the_local_results(devices: &str) {
    let home = home_with_key();
    let (_worker, entry) = Process::worker(&home, devices);
    home.run("make-circuit point-adder -o points.kmx");
    home.run("make-circuit mix --rounds 5 -o mix.bin");
    home.run("make-circuit adder --width 512 --uncompute unitary -o adder.bin");
    home.write("cases", "1 2 3 4 -> 1 2 3 4\n5 6 7 8 -> 0 0 0 0\n");
    // The last has more first failures than fit in one message.
    let many = ["adder.bin"; 500].join(" ");
    for job in [
        "points.kmx mix.bin --point-add p=251,a=0,b=7 --shots 5000",
        "points.kmx mix.bin --cases cases --shots 99",
        "mix.bin --official",
        "points.kmx --expect r0=r1*r2mod251 --shots 3000 --save-shots shots",
        &format!("{many} --expect r0=r1 --shots 64"),
    ] {
        let [local, remote] = ["cpu", &entry].map(|devices| {
            let outcome =
                home.run(&format!("circuit {job} --json --key key --devices {devices}")).json(1);
            (outcome, job.contains("--save-shots").then(|| take(&home, "shots")))
        });
        assert!(count(&remote.0["run"]["devices"][0]["units"]) > 0);
        assert!((&remote.0["result"], remote.1) == (&local.0["result"], local.1), "{job}");
    }
}

#[test]
fn a_cpu_worker_gives_the_local_results() {
    a_worker_gives_the_local_results("cpu");
}

#[test]
#[ignore = "needs a GPU"]
fn a_gpu_worker_gives_the_local_results() {
    a_worker_gives_the_local_results("cuda:0");
}
