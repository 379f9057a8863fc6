//! `gpupool serve` and `gpupool keygen` on loopback.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use rustix::process::Signal;

use crate::command::{Home, Ran, count};
use crate::process::{Process, home_with_key, traced};

#[test]
fn the_first_start_makes_a_key_that_clients_find() {
    let home = Home::new();
    let command = |arguments: &str| {
        let mut command = home.command(arguments);
        command.env("XDG_CONFIG_HOME", home.path("config")).env("RUST_LOG", "trace");
        command.env_remove("GPUPOOL_KEY");
        command
    };
    let mut worker = Process::start(command("serve --listen 127.0.0.1:0"));
    let entry = worker.entry();
    assert!(worker.said.contains("scp -p"));
    let listed: Ran =
        command(&format!("devices --json --devices cpu,{entry}")).output().unwrap().into();
    assert_eq!(listed.json(0)["result"][1]["id"], format!("{entry}/cpu"));

    worker.signal(Signal::TERM);
    let served = worker.finish();
    assert_eq!(served.code, 0);
    let path = home.path("config/gpupool/key");
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    let key = fs::read_to_string(path).unwrap();
    let secret = key.lines().rev().nth(2).unwrap();
    assert!(!served.stderr.contains(secret) && !listed.stderr.contains(secret));
}

#[test]
fn mistakes_say_what_to_do() {
    let home = home_with_key();
    let (_worker, entry) = Process::worker(&home, "cpu");
    home.run("keygen key").fails(2, "key: it exists");
    home.run(&format!("serve --key key --listen {}", &entry[6..])).fails(3, "--listen");
    home.run("serve --key key --listen 127.0.0.1:x").fails(2, "HOST:PORT");
    home.run("serve --key key --memory 0").fails(2, "GiB");
    home.run(&format!("serve --key key --devices {entry}")).fails(2, "only its own host's");
    home.run("serve --key none").fails(2, "none: there is no such key file");
    home.run(&format!("devices --key none --devices {entry}")).fails(2, "no such key file");
    assert_eq!(home.run("devices --key none").code, 0);

    fs::set_permissions(home.path("key"), fs::Permissions::from_mode(0o644)).unwrap();
    home.run("serve --key key").fails(2, "chmod 600");
    home.run(&format!("devices --key key --devices {entry}")).fails(2, "chmod 600");
}

#[test]
fn a_worker_starts_in_a_shell_that_is_set_up_for_jobs() {
    let home = home_with_key();
    let (_first, entry) = Process::worker(&home, "cpu");
    for (devices, served) in [(entry.clone(), "cpu on"), (format!("cpu@1,{entry}"), "cpu@1 on")] {
        let mut serve = home.command("serve --listen 127.0.0.1:0");
        serve.env("GPUPOOL_DEVICES", devices).env("GPUPOOL_KEY", "");
        serve.env("XDG_CONFIG_HOME", home.path("config"));
        Process::start(serve).hear(&["serving", served]);
    }
}

#[test]
fn a_key_in_the_environment_is_never_shown() {
    let home = home_with_key();
    let key = fs::read_to_string(home.path("key")).unwrap();
    let secret = key.lines().rev().nth(2).unwrap();
    for (arguments, code) in [("serve --listen 127.0.0.1:0", 2), ("serve --help", 0)] {
        let ran: Ran = home.command(arguments).env("GPUPOOL_KEY", &key).output().unwrap().into();
        assert_eq!(ran.code, code);
        assert!(!ran.stdout.contains(secret) && !ran.stderr.contains(secret));
    }
}

#[test]
fn a_worker_passes_the_selftest() {
    let home = home_with_key();
    let (_worker, entry) = Process::worker(&home, "cpu");
    let cases = |devices: &str| {
        let rows = home.run(&format!("selftest --json --key key --devices {devices}")).json(0);
        rows["result"].as_array().unwrap().iter().map(|row| row["case"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(cases(&entry), cases("cpu"));
}

#[test]
fn a_worker_drains_on_sigterm_and_the_job_goes_on() {
    let home = home_with_key();
    let [(first, a), (_second, b)] = ["cpu@1"; 2].map(|devices| Process::worker(&home, devices));
    let search = format!("search labs --length 60 --json --key key --devices {a},{b}");
    let mut client = Process::start(traced(home.command(&search)));
    client.hear(&["chunk", &a]);
    first.signal(Signal::TERM);
    client.hear(&["carrying on without", &a, "it is stopping"]);
    assert_eq!(first.finish().code, 0);
    client.hear(&["chunk", &b]);
    client.signal(Signal::INT);
    assert!(count(&client.finish().json(130)["run"]["devices"][0]["units"]) > 0);
}

#[test]
fn a_worker_restarts_itself_after_a_fatal_cuda_error() {
    let home = home_with_key();
    // A driver whose context starts, and then answers every call with "illegal address".
    let driver = include_str!("../gpupool/fake_driver.rs").replace(
        "cuDevicePrimaryCtxRetain(_: usize, _: i32) => 46, ();",
        "cuDevicePrimaryCtxRetain(_: usize, _: i32) => 0, (); cuCtxPushCurrent_v2(_: usize) => 700, ();",
    );
    home.write("fake.rs", driver);
    let compile = ["--edition=2024", "--crate-type=cdylib", "fake.rs", "-o", "libcuda.so"];
    assert!(
        Command::new("rustc").args(compile).current_dir(home.path("")).status().unwrap().success()
    );
    let mut serve = home.command("serve --key key --listen 127.0.0.1:0 --devices cuda:0");
    serve
        .env("LD_LIBRARY_PATH", home.path(""))
        .envs([("FAKE_VERSION", "12000"), ("FAKE_CARDS", "1")]);
    let mut worker = Process::start(serve);

    let search = format!("search labs --length 60 --key key --devices {}", worker.entry());
    let mut client = Process::start(home.command(&search));
    client.hear(&["it is restarting after", "CUDA error 700"]);
    worker.hear(&["restarting after cuda:0", "CUDA error 700"]);
    let gpus = format!("{}/cuda:all", worker.entry());
    let listed = home.run(&format!("devices --json --key key --devices {gpus}"));
    assert_eq!(listed.json(0)["result"][0]["name"], "Fake");
}
