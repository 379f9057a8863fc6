//! Checkpoints whose hash is right, and whose contents do not fit their job.

use std::ops::Range;

use gpupool::runtime::wire;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::command::Home;

/// The magic and the version.
const HEAD_BYTES: usize = 23;

#[derive(Serialize, Deserialize)]
struct Saved {
    fingerprint: [u8; 32],
    title: String,
    units: Range<u128>,
    finished: Vec<Range<u128>>,
    shares: Vec<(String, String, u128, f64)>,
    seconds: f64,
    state: Vec<u8>,
}

fn changed(checkpoint: &[u8], change: impl FnOnce(&mut Saved)) -> Vec<u8> {
    let mut saved =
        wire::decode(&checkpoint[HEAD_BYTES..checkpoint.len() - blake3::OUT_LEN]).unwrap();
    change(&mut saved);
    let mut bytes = [&checkpoint[..HEAD_BYTES], &wire::encode(&saved)].concat();
    bytes.extend(blake3::hash(&bytes).as_bytes());
    bytes
}

#[track_caller]
fn starts_again(home: &Home, job: &str, checkpoint: Vec<u8>, code: i32) -> Value {
    home.write("job", checkpoint);
    let ran = home.run(&format!("{job} --checkpoint job --json"));
    ran.fails(code, "starting again");
    assert_eq!(ran.json(code)["run"]["resumed_units"], "0");
    ran.json(code)["result"].clone()
}

#[test]
fn finished_units_that_overlap_or_lie_outside_the_job_are_damage() {
    let home = Home::new();
    for finished in [vec![0..9, 5..12], vec![0..1, 2..u128::MAX]] {
        let checkpoint = include_bytes!("../v1/labs.checkpoint");
        home.write("job", changed(checkpoint, |saved| saved.finished = finished));
        home.run("search labs --length 33 --top 3 --checkpoint job").fails(2, "is damaged");
    }
}

#[test]
fn rows_that_the_job_lacks_start_it_again() {
    let home = Home::new();
    home.write("in", "01\n0203\n");
    let (bad_row, stretch) = ((Some(7u64), vec![]), (None, vec![(1u64, u64::MAX, 0u32)]));
    for (row, stretches) in [bad_row, stretch] {
        let state = wire::encode(&(row, wire::encode(&stretches)));
        let checkpoint = changed(include_bytes!("../v1/hash.checkpoint"), |it| it.state = state);
        let job = "hash blake3 in --hex-lines -o out.npy";
        assert_eq!(starts_again(&home, job, checkpoint, 0)["rows"], 2);
    }
}

#[test]
fn more_shots_than_were_asked_for_start_a_circuit_again() {
    let home = Home::new();
    home.write("adder.kmb", include_bytes!("../v1/adder.kmb"));
    let state = wire::encode(&(vec![(u64::MAX, [0u8; 9])], None::<u8>));
    let checkpoint = changed(include_bytes!("../v1/circuit.checkpoint"), |it| it.state = state);
    let job = "circuit adder.kmb --expect r0=r0^r1 --shots 2^25";
    assert_eq!(starts_again(&home, job, checkpoint, 1)[0]["shots"], 1 << 25);
}

#[test]
fn findings_that_are_not_about_the_graph_start_a_coloring_again() {
    let home = Home::new();
    home.write("g", include_bytes!("../v1/graph.txt"));
    // The colors, the coloring, the lower bound, and the vertices that were removed.
    type Findings = (u32, Vec<u16>, u32, Vec<u32>);
    let changes: [fn(&mut Findings); 3] =
        [|it| it.1.truncate(3), |it| it.1.fill(0), |it| it.3.push(1 << 30)];
    for change in changes {
        let checkpoint = changed(include_bytes!("../v1/color.checkpoint"), |saved| {
            let (mut findings, rest) =
                postcard::take_from_bytes::<Findings>(&saved.state[1..]).unwrap();
            let place = 1..saved.state.len() - rest.len();
            change(&mut findings);
            saved.state.splice(place, wire::encode(&findings));
        });
        starts_again(&home, "color g --steps 1000000 --replicas 2 --time-limit 0", checkpoint, 0);
    }
}
