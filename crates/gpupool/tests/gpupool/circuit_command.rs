//! `gpupool circuit` and `gpupool make-circuit`.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::command::{Home, count};

const ADDS: &str = "--expect r0=r0+r1";

/// Two adders, one that is wrong if both low bits are set, and a file that is no circuit.
fn adders() -> Home {
    let home = Home::new();
    for design in ["-o few.kmx", "--uncompute unitary -o many.bin"] {
        assert_eq!(home.run(&format!("make-circuit adder --width 4 {design}")).code, 0);
    }
    let text = std::fs::read_to_string(home.path("few.kmx")).unwrap();
    home.write("wrong.kmx", text.replacen("CCX", "# CCX", 1));
    home.write("broken.kmx", "X q0\nCX q0\n");
    home
}

fn columns(text: &str, column: usize) -> Vec<&str> {
    let rows = text.lines().skip(1).take_while(|line| !line.is_empty());
    rows.map(|line| line.split_whitespace().nth(column).unwrap()).collect()
}

#[test]
fn ranks_by_score_with_failures_last_and_keeps_json_in_order() {
    let (home, files) = (adders(), "circuit broken.kmx wrong.kmx many.bin few.kmx");
    let ran = home.run(&format!("{files} {ADDS}"));
    ran.fails(2, "broken.kmx:2: CX takes 2 qubits, not 1");
    assert_eq!(columns(&ran.stdout, 1), ["few.kmx", "many.bin", "wrong.kmx", "broken.kmx"]);
    assert_eq!(columns(&ran.stdout, 0), ["1", "2", "-", "-"]);

    let result = home.run(&format!("{files} {ADDS} --json")).json(2)["result"].clone();
    assert_eq!(
        result[0],
        json!({"file": "broken.kmx", "error": "broken.kmx:2: CX takes 2 qubits, not 1"})
    );
    let [low, high] = [0, 1].map(|end| result[1]["failure_interval"][end].as_f64().unwrap());
    assert!(low < 0.25 && 0.25 < high && high - low < 0.06);
    assert_eq!(result[3]["failures"], json!({"value": 0, "phase": 0, "ancilla": 0, "any": 0}));
    assert_eq!((&result[3]["toffoli_total"], &result[3]["score"]), (&json!("3072"), &json!(33)));

    assert_eq!(home.run(&format!("circuit wrong.kmx few.kmx {ADDS}")).code, 1);
    assert!(home.run("circuit few.kmx").stdout.contains("UNCHECKED"));
    assert_eq!(
        home.run("circuit few.kmx --json").json(0)["result"][0]["failures"]["value"],
        Value::Null
    );
}

#[test]
fn printed_failures_and_saved_shots_replay_as_cases() {
    let home = adders();
    let printed = home.run(&format!("circuit wrong.kmx {ADDS}")).stdout;
    home.write("failures", printed.split_once("\n\n").unwrap().1);
    let result =
        home.run("circuit wrong.kmx few.kmx --cases failures --json").json(1)["result"].clone();
    assert_eq!([0, 1].map(|file| &result[file]["failures"]["value"]), [5, 0]);

    home.run("circuit few.kmx --shots 3000 --save-shots shots --devices cpu@1,cpu@1 --json")
        .json(0);
    let card = home.run("circuit many.bin --cases shots --json").json(0)["result"][0].clone();
    assert_eq!(card["shots"], 3000);
    home.run("circuit few.kmx --save-shots few.kmx").fails(2, "few.kmx");
    home.run("circuit few.kmx many.bin --save-shots shots").fails(2, "only one circuit");
}

#[test]
fn a_check_that_makes_no_sense_says_why() {
    let home = adders();
    home.write("wide", "1 2 -> 3 2\n1 16 -> 1 16\n");
    home.write("ragged", "1 2 -> 3 2\n1 2 -> 3\n");
    for (options, message) in [
        ("--expect r2=r0", "names a register that the circuit lacks"),
        ("--expect r0=r0+", "expected a register such as r0, or a number, but it ends"),
        ("--expect r0=r0/r1", "a division needs a modulus"),
        ("--expect r0=r0/r1mod15", "an odd prime"),
        ("--expect r0=r1mod251", "r0 is too narrow"),
        ("--expect r0=r0+2^3", "write a power with **"),
        ("--expect r0=9**9**9", "more than 65536 bits"),
        ("--expect r0=r1 --official", "cannot be used with"),
        ("--point-add p=249,a=0,b=7", "p must be a prime"),
        ("--point-add p=251,a=0,b=0", "singular"),
        ("--point-add secp256k1", "four registers of width 256"),
        ("--official", "r0 and r1 of qubits"),
        ("--official --shots 5", "9024 shots"),
        ("--cases wide", "wide:2: \"16\" does not fit r1"),
        ("--cases ragged", "ragged:2: it has 2 inputs and 1 outputs"),
        ("--shots 0", "shots must be from 1"),
    ] {
        home.run(&format!("circuit few.kmx {options}")).fails(2, message);
    }
}

#[test]
fn answers_each_name_on_stdin_before_the_next_comes() {
    let home = adders();
    let mut child = home
        .command(&format!("circuit --files-from - {ADDS}"))
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    for (file, field) in [("few.kmx", "score"), ("missing", "error"), ("wrong.kmx", "score")] {
        write!(child.stdin.as_ref().unwrap(), "{file}\r\n\n").unwrap();
        let entry: Value = serde_json::from_str(&lines.next().unwrap().unwrap()).unwrap();
        assert!(entry["file"] == file && !entry[field].is_null(), "{entry}");
    }
    assert_eq!(child.wait().unwrap().code(), Some(2));
}

#[test]
#[cfg(unix)]
fn a_stream_that_is_stopped_writes_its_verdicts_so_far() {
    use rustix::process::{Pid, Signal, kill_process};
    let home = adders();
    let mut command = home.command(&format!("circuit --files-from - {ADDS} -o verdicts"));
    let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
    let (mut names, mut first) = (child.stdin.take().unwrap(), String::new());
    writeln!(names, "few.kmx").unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut first).unwrap();
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(143));
    assert_eq!(std::fs::read_to_string(home.path("verdicts")).unwrap(), first);
}

#[test]
#[cfg(unix)]
fn a_list_that_cannot_be_read_to_its_end_does_not_pass() {
    let home = adders();
    let (mut names, stdin) = std::os::unix::net::UnixStream::pair().unwrap();
    stdin.set_nonblocking(true).unwrap();
    names.write_all(b"few.kmx\n").unwrap();
    let mut command = home.command(&format!("circuit --files-from - {ADDS}"));
    let output = command.stdin(std::os::fd::OwnedFd::from(stdin)).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("few.kmx"));
    assert_eq!(output.status.code(), Some(3), "{output:?}");
}

#[test]
fn a_job_that_is_stopped_again_and_again_gives_the_same_result_and_shots() {
    let home = adders();
    home.run("make-circuit mix --rounds 20 -o mix.bin");
    for job in ["mix.bin wrong.kmx --shots 2^18", "wrong.kmx --shots 2^20 --save-shots shots"] {
        let job = format!("circuit {job} {ADDS} --json");
        let (expected, shots) = (home.run(&job).json(1), std::fs::read(home.path("shots")).ok());
        let pools = ["cpu@1", "cpu@1,cpu@2"].iter().cycle().zip(1..);
        let runs = pools.map(|(devices, n)| {
            home.run(&format!("{job} --devices {devices} --time-limit {}ms", 10 * n))
        });
        let last = { runs }.find(|ran| ran.code != 4).unwrap().json(1);
        assert!(count(&last["run"]["resumed_units"]) > 0);
        assert_eq!(last["result"], expected["result"]);
        assert!(std::fs::read(home.path("shots")).ok() == shots);
    }
}

#[test]
fn a_run_that_is_cut_short_or_empty_passes_nothing() {
    let home = adders();
    let job = format!("circuit few.kmx many.bin {ADDS} --shots 2^48 --time-limit 1s --devices cpu");
    let table = home.run(&job).stdout;
    assert_eq!(columns(&table, 0), ["-", "-"]);
    assert!(table.contains("INCOMPLETE") && table.contains("not run"), "{table}");
    let result = home.run(&format!("{job} --json")).json(4)["result"].clone();
    let (cut, unrun) = if result[0]["error"].is_null() { (0, 1) } else { (1, 0) };
    assert_eq!(result[cut]["complete"], false);
    assert!(result[unrun]["score"].is_null() && result[unrun]["failures"].is_null());

    home.write("list", "\n");
    home.run("circuit --files-from list").fails(2, "list: the list names no files");
}

#[test]
fn opens_a_checkpoint_of_format_1() {
    let home = Home::new();
    home.write("job", include_bytes!("../v1/circuit.checkpoint"));
    home.write("adder.kmb", include_bytes!("../v1/adder.kmb"));
    let job = "circuit adder.kmb --expect r0=r0^r1 --shots 2^25 --json";
    let resumed = home.run(&format!("{job} --checkpoint job")).json(1);
    assert!(
        (1..count(&resumed["run"]["units"])).contains(&count(&resumed["run"]["resumed_units"]))
    );
    assert_eq!(resumed["result"], home.run(job).json(1)["result"]);
}

#[test]
fn a_composite_that_passes_for_a_prime_to_every_small_base_is_refused() {
    let (home, composite) = (Home::new(), "1543267864443420616877677640751301");
    home.run(&format!("circuit in --expect r0=1/r0(mod({composite}))")).fails(2, "an odd prime");
    home.run(&format!("circuit in --point-add p={composite},a=0,b=7")).fails(2, "must be a prime");
}
