//! Profiles, and what beats them.

use std::path::Path;

use gpupool::Profile;

use crate::command::{Home, Ran};

fn run(home: &Home, arguments: &str, environment: &[(&str, &str)]) -> Ran {
    let mut command = home.command(arguments);
    command.env_remove("GPUPOOL_DEVICES").env("XDG_CONFIG_HOME", home.path("config"));
    command.envs(environment.iter().copied()).output().unwrap().into()
}

#[test]
fn an_option_beats_the_environment_which_beats_the_nearest_profile() {
    let home = Home::new();
    std::fs::create_dir_all(home.path("config/gpupool")).unwrap();
    home.write(
        "config/gpupool/gpupool.toml",
        "[profile.a]\ndevices = 'cpu@7'\n[profile.b]\ndevices = ['cpu@6']\n",
    );
    home.write("gpupool.toml", "\u{feff}[profile.a]\r\ndevices = 'cpu@3'\r\n");
    home.write("other.toml", "[profile.a]\ndevices = 'cpu@8'\n");
    let cases: [(_, &[_], _); 6] = [
        (" --profile a", &[], "cpu@3"),
        ("", &[("GPUPOOL_PROFILE", "b")], "cpu@6"),
        (" --profile a --config other.toml", &[("GPUPOOL_PROFILE", "b")], "cpu@8"),
        (" --profile a", &[("GPUPOOL_DEVICES", "cpu@4")], "cpu@4"),
        (" --profile a --devices cpu@5", &[("GPUPOOL_DEVICES", "cpu@4")], "cpu@5"),
        ("", &[("CUDA_VISIBLE_DEVICES", "")], "cpu"),
    ];
    for (options, environment, id) in cases {
        assert_eq!(
            run(&home, &format!("devices --json{options}"), environment).json(0)["result"][0]["id"],
            id
        );
    }
    run(&home, "devices --profile c", &[]).fails(2, "there are a, b");
}

#[test]
fn a_profile_gives_a_coloring_its_seed_and_replicas() {
    let home = Home::new();
    home.write("g", include_bytes!("../v1/graph.txt"));
    home.write(
        "gpupool.toml",
        "[profile.a]\ndevices = 'cpu'\nreplicas = 3\nseed = 5\nquiet = true\n",
    );
    let coloring = |options: &str| {
        let ran = run(&home, &format!("color g --steps 20000 -o out {options}"), &[]);
        (std::fs::read(home.path("out")).unwrap(), ran.stderr)
    };
    assert_eq!(coloring("--profile a"), coloring("--devices cpu --replicas 3 --seed 5 -q"));
    assert_ne!(coloring("--profile a"), coloring("--profile a --seed 0"));
}

#[test]
fn a_bad_profile_names_the_line_and_the_cause() {
    let home = Home::new();
    for (text, message) in [
        ("[profile.a]\n\nreplica = 2", "gpupool.toml:3: unknown field `replica`"),
        ("[profile.a]\nout = 'x'", "gpupool.toml:2: unknown field `out`"),
        ("[profiles.a]", "gpupool.toml:1: unknown field `profiles`"),
        ("[profile.a]\ndevices = 'gpu0'", "gpupool.toml:2: "),
        ("[profile.a]\nreplicas = 0", "gpupool.toml:2: there may be 1 to 65536 replicas"),
        ("[profile.a]\nsync_interval_ms = -1", "gpupool.toml:2: the sync interval must be"),
        ("[profile.a]\ntime_limit = 'soon'", "gpupool.toml:2: "),
        ("version = 2\nnew = 1", "the file has version 2"),
    ] {
        home.write("gpupool.toml", text);
        run(&home, "devices --profile a", &[]).fails(2, message);
    }
    // A profile applies only when it is named.
    run(&home, "devices --json", &[]).json(0);
}

#[test]
fn opens_the_example_and_version_1() {
    let load = |name, path| {
        Profile::load(name, Some(&Path::new(env!("CARGO_MANIFEST_DIR")).join(path))).unwrap()
    };
    assert_eq!(load("eight", "../../examples/gpupool.toml").devices.unwrap(), "cuda:0-7,cpu");
    let old = load("all", "tests/v1/gpupool.toml");
    assert!(old.key.unwrap().ends_with("tests/v1/lab.key"));
    let times = [old.sync_interval, old.time_limit].map(|time| time.unwrap().as_millis());
    assert_eq!((old.replicas.unwrap().0, times, old.seed), (Some(4), [250, 90_000], Some(7)));
    assert_eq!(
        (old.devices.unwrap(), old.quiet, old.log.unwrap()),
        ("cuda:0,cpu@2".into(), Some(true), "debug".into())
    );
}

#[test]
fn warns_when_a_rented_gpu_is_missing() {
    let ran =
        run(&Home::new(), "devices -q", &[("RUNPOD_GPU_COUNT", "2"), ("CUDA_VISIBLE_DEVICES", "")]);
    ran.fails(0, "RUNPOD_GPU_COUNT is 2, but 0 can be used");
}
