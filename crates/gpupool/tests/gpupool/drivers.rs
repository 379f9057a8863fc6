//! Device discovery, with a fake NVIDIA driver in each of the states that real ones are found in.
#![cfg(target_os = "linux")]

use std::process::Command;

use serde_json::json;

use crate::command::{Home, Ran, npy_of_keys};

#[test]
fn every_state_of_the_driver_gives_devices_or_a_reason() {
    let home = Home::new();
    home.write("fake.rs", include_str!("fake_driver.rs"));
    let compile = ["--edition=2024", "--crate-type=cdylib", "fake.rs", "-o", "libcuda.so"];
    assert!(
        Command::new("rustc").args(compile).current_dir(home.path("")).status().unwrap().success()
    );
    let run = |version: &str, cards: &str, arguments: &str| -> Ran {
        let mut command = home.command(arguments);
        command
            .env("LD_LIBRARY_PATH", home.path(""))
            .envs([("FAKE_VERSION", version), ("FAKE_CARDS", cards)]);
        command.output().unwrap().into()
    };
    let ids = |ran: Ran| {
        ran.json(0)["result"]
            .as_array()
            .unwrap()
            .iter()
            .map(|device| device["id"].clone())
            .collect::<Vec<_>>()
    };

    run("10020", "1", "devices --devices auto")
        .fails(0, "found no GPU: the NVIDIA driver is for CUDA 10.2");
    run("10020", "1", "devices --devices cuda:0")
        .fails(3, "cuda:0: the NVIDIA driver is for CUDA 10.2");
    run("12000", "0", "devices --devices cuda:all").fails(3, "the fake says no (CUDA error 100)");
    run("12000", "3", "devices --devices cuda:1-3")
        .fails(3, "cuda:1-3: no such GPU; this host has cuda:0");
    run("12000", "3", "devices --devices cuda:GPU-a").fails(3, "several GPUs");
    run("12000", "3", "devices --devices cuda:0,cuda:0").fails(2, "twice");
    run("12000", "3", "devices --devices cuda:0@32").fails(3, "slices need a driver for CUDA 12.5");
    run("12000", "3", "devices --devices auto")
        .fails(0, "leaving out cuda:2: Fake has compute capability 5.6");
    assert_eq!(
        ids(run("12000", "3", "devices --json --devices auto")),
        ["cuda:0", "cuda:1", "cpu"]
    );
    assert_eq!(
        ids(run("12000", "3", "devices --json --devices cpu@1,cuda:0-1")),
        ["cpu@1", "cuda:0", "cuda:1"]
    );
    assert_eq!(
        run("12000", "3", "devices --json --devices CUDA:gpu-A1A1").json(0)["result"],
        json!([{
            "id": "cuda:1", "name": "Fake", "kind": "cuda", "uuid": "GPU-a1a1a1a1-a1a1-a1a1-a1a1-a1a1a1a1a1a1",
            "pci_bus_id": "0:1", "memory_bytes": 1 << 30, "compute_capability": "8.6", "processors": 80, "host": null,
        }])
    );

    // This fake ends the process if it is started, which no short job needs.
    home.write("rows.csv", "3,4\n");
    home.write("graph", "1 2\n2 3\n1 3\n");
    home.write("values", "7\n");
    home.write("keys.npy", npy_of_keys(0..100_000));
    home.write("circuit", "APPEND_TO_REGISTER q0 r0\nX q0\n");
    for job in [
        "search labs --length 12",
        "encode rows.csv --qubits 1 --encoding amplitude -o out.npy",
        "color graph",
        "circuit circuit",
        "field eval sum(a) a=values",
        "hash blake3 graph",
        "sort keys.npy -o out.npy",
        "scalar-mul values",
    ] {
        assert_eq!(run("12000", "fatal", &format!("{job} --devices auto")).code, 0, "{job}");
    }
    assert_ne!(run("12000", "fatal", "devices --devices auto").code, 0);

    // The fake's cards are listed, but refuse to start.
    run("12000", "1", "search labs --length 30 --devices cuda:0")
        .fails(3, "cuda:0: the fake says no");
    run("12000", "1", "search labs --length 44 --time-limit 1s --devices auto")
        .fails(4, "carrying on without cuda:0");
}

#[test]
fn auto_runs_without_a_gpu_and_says_so_once() {
    let home = Home::new();
    let ran: Ran = home
        .command("search labs --length 20 --json --devices auto")
        .env("CUDA_VISIBLE_DEVICES", "")
        .output()
        .unwrap()
        .into();
    assert_eq!(ran.json(0)["result"]["best"][0]["score"], "26");
    assert_eq!(ran.stderr.matches("found no GPU: ").count(), 1);
}
