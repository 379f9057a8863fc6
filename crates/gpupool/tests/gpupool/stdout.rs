//! `-` for stdin and stdout, and a stdout that takes nothing.

use crate::command::{Home, Ran, closed_pipe};

#[test]
fn a_dash_is_stdout_and_never_a_file() {
    let home = Home::new();
    home.write("graph", "1 2\n2 3\n");
    for job in ["search labs --length 10", "make-circuit adder --width 2", "color graph"] {
        let printed = home.run(&format!("{job} -o -"));
        assert_eq!((printed.code, home.run(&format!("{job} -o file")).code), (0, 0));
        assert_eq!(printed.stdout, std::fs::read_to_string(home.path("file")).unwrap());
    }
    home.run("search labs --length 10 --json -o /dev/stdout").json(0);
    assert!(home.run("search labs --length 10 -q -o /dev/fd/2").stderr.contains("13"));
    home.run("search labs --length 10 --checkpoint -").fails(2, "must be a file");
    home.run("keygen -").fails(2, "only to a file");
    home.run("color graph -o - --json").fails(2, "without --json");
    home.write("rows", "3,4\n");
    home.run("encode rows --qubits 1 --encoding amplitude -o -").fails(2, "cannot go to stdout");
    assert!(!home.path("-").exists() && !home.path("-.partial").exists());
}

#[test]
fn a_dash_is_stdin_for_any_input_that_is_read_once() {
    let home = Home::new();
    let piped = |arguments: &str, input: &str| {
        let (reader, mut writer) = std::io::pipe().unwrap();
        std::io::Write::write_all(&mut writer, input.as_bytes()).unwrap();
        drop(writer);
        Ran::from(home.command(arguments).stdin(reader).output().unwrap())
    };
    for (job, input) in [
        ("search qubo --format triples", "0 0 -1\n0 1 2\n1 1 -3\n"),
        ("search maxcut", "3 2\n1 2 1\n2 3 1\n"),
        ("color", "1 2\n2 3\n1 3\n"),
        ("circuit", "APPEND_TO_REGISTER q0 r0\nX q0\n"),
    ] {
        home.write("file", input);
        let expected = home.run(&format!("{job} file --json")).json(0)["result"].to_string();
        let found = piped(&format!("{job} - --json"), input).json(0)["result"].to_string();
        assert_eq!(found, expected.replace(":\"file\"", ":\"-\""));
    }
    piped("hash blake3 - -", "text").fails(2, "-: standard input can be only one of the inputs");
    piped("circuit -", "X q0\nY q0\n").fails(2, "-:2: \"Y\" is not a gate");
    piped("encode - --qubits 1 --encoding amplitude -o out.npy", "3,4\n").fails(2, "ordinary file");
}

#[test]
fn a_closed_pipe_ends_the_command_quietly_once_its_file_is_written() {
    let home = Home::new();
    let mut command = home.command("search labs --length 10 -o file --quiet");
    let ran = Ran::from(command.stdout(closed_pipe()).output().unwrap());
    assert_eq!((ran.code, &*ran.stderr), (141, ""));
    assert!(std::fs::read_to_string(home.path("file")).unwrap().contains("13"));
}

#[test]
#[cfg(target_os = "linux")]
fn any_other_failure_to_print_is_an_error() {
    let (home, full) = (Home::new(), std::fs::File::options().write(true).open("/dev/full"));
    let output = home.command("search labs --length 10").stdout(full.unwrap()).output();
    Ran::from(output.unwrap()).fails(3, "stdout: No space left");
}
