//! Files of rows, and encoding them through workers.

use crate::command::{Home, count};
use crate::process::{Process, home_with_key};

/// Writes `rows.npy`, of seeded numbers.
pub fn write_rows(home: &Home, rows: u64, width: u64) {
    let mut random = fastrand::Rng::with_seed(8);
    let header = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({rows}, {width})}}");
    let mut bytes = [b"\x93NUMPY\x01\x00\x76\x00", format!("{header:117}\n").as_bytes()].concat();
    bytes.extend((0..rows * width).flat_map(|_| random.f32().to_le_bytes()));
    home.write("rows.npy", bytes);
}

/// The bytes of a file, which is then deleted.
pub fn take(home: &Home, name: &str) -> Vec<u8> {
    let bytes = std::fs::read(home.path(name)).unwrap();
    std::fs::remove_file(home.path(name)).unwrap();
    bytes
}

#[test]
fn a_worker_whose_memory_is_smaller_than_the_job_gives_the_local_file() {
    let home = home_with_key();
    write_rows(&home, 2000, 4000);
    let serve = home.command("serve --key key --listen 127.0.0.1:0 --memory 0.004");
    let mut worker = Process::start(serve);
    let encode = "encode rows.npy --qubits 12 --encoding amplitude --json -o out.npy";
    let outcome = home.run(&format!("{encode} --key key --devices {}", worker.entry())).json(0);
    assert_eq!(count(&outcome["run"]["devices"][0]["units"]), 2000);
    let found = take(&home, "out.npy");
    home.run(encode).json(0);
    assert!(found == take(&home, "out.npy"));
}
