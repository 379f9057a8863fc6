//! Input past a limit, which must be refused in little memory and time.
#![cfg(target_os = "linux")]

use std::os::unix::process::CommandExt;

use rustix::process::{Resource, Rlimit, setrlimit};

use crate::command::{Home, Ran};
use crate::contents::{gzip, npy};

const MEMORY_BYTES: u64 = 256 << 20;
const CPU_SECONDS: u64 = 20;

const ENCODE: &str = "encode in --qubits 1 --encoding amplitude -o out.npy";

fn capped(home: &Home, arguments: &str, memory_bytes: u64) -> Ran {
    // Each thread's stack counts as memory.
    let mut command = home.command(&format!("{arguments} --devices cpu@1"));
    let cap = |resource, most| setrlimit(resource, Rlimit { current: most, maximum: most });
    let caps = move || {
        cap(Resource::Data, Some(memory_bytes))?;
        Ok(cap(Resource::Cpu, Some(CPU_SECONDS))?)
    };
    // SAFETY: the closure makes only system calls.
    unsafe { command.pre_exec(caps) }.output().unwrap().into()
}

/// Runs `arguments` on a file `in`. Beside it are the circuits `narrow` and `wide`.
#[track_caller]
fn refuses(arguments: &str, contents: impl AsRef<[u8]>, limit: &str) {
    let home = Home::new();
    home.write("in", contents);
    for (name, width) in [("narrow", 8), ("wide", 1 << 18)] {
        if arguments.contains(name) {
            let place = |qubit| format!("APPEND_TO_REGISTER q{qubit} r0\n");
            home.write(name, String::from_iter((0..width).map(place)));
        }
    }
    capped(&home, arguments, MEMORY_BYTES).fails(2, limit);
}

/// A file `in` of `len` bytes, of which all after `start` are zeros that take no room.
fn home_with_sparse_file(start: &str, len: u64) -> Home {
    let home = Home::new();
    home.write("in", start);
    std::fs::File::options().write(true).open(home.path("in")).unwrap().set_len(len).unwrap();
    home
}

#[test]
fn a_file_that_is_held_whole_has_a_largest_size() {
    let home = home_with_sparse_file("", 17 << 30);
    home.write("small", "");
    for (arguments, limit) in [
        ("search qubo in", "limit of 16 MiB"),
        ("search maxcut /dev/zero", "limit of 16 MiB"),
        ("circuit small --cases in", "limit of 1024 MiB"),
        ("search kernel in --range 0..1 --minimize", "limit of 64 MiB"),
        ("search kernel small --data in --range 0..1 --minimize", "limit of 16384 MiB"),
        ("devices --config in --profile a", "limit of 1 MiB"),
    ] {
        capped(&home, arguments, MEMORY_BYTES).fails(2, limit);
    }
}

#[test]
fn a_line_has_a_greatest_length() {
    refuses("color /dev/zero", "", "over 1 MiB");
    refuses("circuit /dev/zero", "", "over 1 MiB");
    refuses("circuit --files-from /dev/zero", "", "over 64 KiB");
    let home = home_with_sparse_file(&("1,3\n".repeat(1 << 18) + "\""), 17 << 30);
    capped(&home, ENCODE, 1 << 30).fails(2, "in:262145: the row is over the limit of 256 MiB");
}

#[test]
fn a_search_has_few_variables_digits_and_results() {
    refuses("search maxcut in", "4000000000 0\n", "at most 64");
    refuses("search qubo in", "0 0 1e-999999999\n", "the limit is 1100");
    refuses("search labs --length 9 --top 99999999999", "", "10000");
}

#[test]
fn a_graph_header_reserves_nothing_that_the_file_does_not_fill() {
    let matrix = "%%MatrixMarket matrix coordinate pattern general\n";
    refuses("color in", "p edge 100000001 1\n", "limit of 100000000");
    refuses("color in", "p edge 9 1000000001\n", "limit of 1000000000");
    refuses("color in", "p edge 9 1000000000\n", "cut off");
    refuses("color in", "p edge 100000000 1\ne 1 2\n", "limit is 1048576 more");
    refuses("color in", format!("{matrix}100000000 100000000 0\n"), "limit is 1048576 more");
}

#[test]
fn a_small_archive_does_not_unpack_without_end() {
    let comments = gzip(format!("c{}\n", "x".repeat((1 << 17) - 2)).repeat(8).as_bytes());
    let bomb = [gzip(b"p edge 2 0\n"), comments.repeat(200)].concat();
    refuses("color in", bomb, "over 128 MiB, and over 100 times its size");
}

#[test]
fn a_circuit_header_reserves_nothing_that_the_file_does_not_fill() {
    let header = |ops: u64| [*b"QECCOPS1", ops.to_le_bytes()].concat();
    refuses("circuit in", header(1 << 40), "the most is 2147483648");
    refuses("circuit in", header(1 << 31), "the file ends after 0");
    refuses("circuit in", "REGISTER r4000000000\n", "up to r65535");
    refuses("circuit in", "APPEND_TO_REGISTER b0 r0\n".repeat((1 << 20) + 1), "1048576 places");
}

#[test]
fn a_check_cannot_outgrow_its_circuit() {
    refuses("circuit narrow --cases in", "1".repeat(2 << 20) + "->1", "limit of 1048576 digits");
    refuses("circuit wide --cases in", "0->0\n".repeat(70_000), "limit of 4 GiB");
    refuses("circuit wide --expect r0=r0*r0", "", "limit is 67108864 steps");
    refuses("circuit narrow --expect r0=(-r0*-r0)>>65535", "", "limit is 67108864 steps");
    let shifts = ">>65535".repeat(400);
    refuses(&format!("circuit narrow --expect r0=~r0{shifts}"), "", "limit is 67108864 steps");
}

#[test]
fn expressions_have_a_greatest_depth_and_length() {
    let nested = "(".repeat(300);
    refuses(&format!("circuit in --expect r0={nested}"), "", "more than 64 deep");
    refuses(&format!("circuit in --expect r0={}", "1+".repeat(600)), "", "more than 1000 symbols");
    refuses("circuit in --expect r0=9**9**9**9", "", "more than 65536 bits");
    refuses(&format!("field eval {}", nested.repeat(100)), "", "over 200 deep");
}

#[test]
fn deep_nesting_in_a_file_overflows_no_stack() {
    let nested = "[".repeat(500_000);
    refuses("field eval sum(a) a=in", &nested, "not a JSON array");
    refuses("devices --config in --profile a", format!("a = {nested}"), "recurs");
}

#[test]
fn a_circom_file_has_few_sections() {
    refuses("field check in in", b"r1cs\x01\0\0\0\xff\xff\xff\xff", "the limit is 1024");
}

#[test]
fn an_array_header_reserves_nothing_that_the_file_does_not_fill() {
    let shaped = |shape: &str| npy("|u1", false, shape, []);
    let hash = "hash blake3 in --rows";
    refuses(hash, b"\x93NUMPY\x02\0\xff\xff\xff\xff", "limit of 64 KiB");
    refuses(hash, shaped(&"(".repeat(50)), "limit of 4 brackets");
    refuses(hash, shaped("(4294967296, 4294967296)"), "cut off");
    refuses(hash, shaped("(1000000000000, 0)"), "at most 1048576 rows");
    refuses(hash, shaped("(0, 10000000000000000000)"), "4294967296 columns");
}

#[test]
fn a_kernel_has_a_most_includes() {
    let home = Home::new();
    (0..1002).for_each(|n| home.write(&n.to_string(), format!("#include \"{}\"\n", n + 1)));
    capped(&home, "search kernel 0 --range 0..1 --minimize", MEMORY_BYTES)
        .fails(2, "over 1000 local includes");
}
