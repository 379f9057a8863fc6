//! Three workers, each on a slice of an H100.

use gpupool::{Array, Encode, Encoding, KeySource, Observer, Place, Pool};

use crate::command::count;
use crate::process::{Process, home_with_key};
use crate::rows::{take, write_rows};

#[test]
#[ignore = "needs an H100"]
fn three_workers_on_slices_give_the_local_answers() {
    let home = home_with_key();
    let workers =
        ["cuda:0@64", "cuda:0@32", "cuda:0@16"].map(|slice| Process::worker(&home, slice));
    let far =
        format!("--key key --devices {}", workers.each_ref().map(|(_, entry)| &**entry).join(","));
    // Each worker loads its kernels now, so that none is too late for the short jobs below.
    home.run(&format!("selftest --json {far}")).json(0);
    let both = |job: &str, after_each: &mut dyn FnMut()| {
        let [local, remote] = ["--devices cuda:0", &far].map(|devices| {
            let outcome = home.run(&format!("{job} --json {devices}")).json(0);
            after_each();
            outcome
        });
        assert_eq!(remote["result"], local["result"]);
        let shares = remote["run"]["devices"].as_array().unwrap();
        assert!(shares.iter().all(|share| count(&share["units"]) > 0), "{job}: {shares:?}");
    };

    both("search labs --length 46 --top 20", &mut || ());
    for (encoding, width) in [("amplitude", 4096), ("zz-feature-map", 12)] {
        write_rows(&home, 8192, width);
        let mut files = Vec::new();
        let job = format!("encode rows.npy --qubits 12 --encoding {encoding} -o out.npy");
        both(&job, &mut || files.push(take(&home, "out.npy")));
        assert!(files[0] == files[1], "{encoding}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn rows_go_from_the_clients_card_to_a_worker_and_back() {
    let (home, card) = (home_with_key(), Place::cuda(0).unwrap());
    let (_worker, entry) = Process::worker(&home, "cuda:0");
    let rows = Array::from_vec((1..=1 << 23).map(|n| (n as f32).sin()).collect(), 4096).unwrap();
    let rows = Array::concatenate(&[rows], card).unwrap();
    let [local, remote] = ["cuda:0", &entry].map(|devices| {
        let pool = Pool::with_key(devices, KeySource::File(home.path("key")), Observer::default());
        let request = Encode::new(12, Encoding::Amplitude);
        pool.unwrap().encode(rows.clone(), &request, Some(card)).unwrap().to_host().unwrap()
    });
    assert!(local.buffer().as_host() == remote.buffer().as_host());
}
