//! Circuit files, whole and broken.

use gpupool::circuit::{Format, Gate, Op, Verdict};
use gpupool::{Candidate, Circuit, Simulate};
use gpupool_workloads::circuit::{random_ops, read};

use crate::circuit::simulate;

fn verdict(bytes: impl AsRef<[u8]>) -> Verdict {
    let candidate = Candidate::Bytes("c".into(), bytes.as_ref().into());
    simulate("cpu@1", &[candidate], &Simulate { shots: Some(64), ..Simulate::default() }).remove(0)
}

#[track_caller]
fn refuses(bytes: impl AsRef<[u8]>, message: &str) {
    let error = verdict(bytes).scorecard().unwrap_err().to_string();
    assert!(error.contains(message), "{error}");
}

fn file(format: Format, ops: &[Op]) -> Vec<u8> {
    let mut bytes = Vec::new();
    format.write(|| ops.iter().copied(), &mut bytes).unwrap();
    bytes
}

#[test]
fn every_format_gives_back_the_ops_that_were_written() {
    for format in [Format::Kmx, Format::OpsBin, Format::RawOpsBin] {
        let mut ops = random_ops(5000, 20, 3);
        ops.push(Op { angle: u128::MAX / 7, ..Op::new(Gate::ZPow, &[1]) });
        ops.retain(|op| format == Format::Kmx || op.gate != Gate::ZPow);
        let mut found = Vec::new();
        let keep = |op: &Op| {
            found.push(*op);
            Ok(())
        };
        assert_eq!(read(&mut &*file(format, &ops), keep), Ok(ops.len() as u64));
        assert!(found == ops, "{format:?}");
    }
}

#[test]
fn text_may_be_saved_in_many_ways() {
    let clean = "REGISTER r0 \"x \\P\"\nAPPEND_TO_REGISTER q0 r0\nCX q0 q1\nHMR q1 b0\nINFO_TAG \"@enter:a\"\nZ q0 if b0\n";
    let utf16 = "\u{feff}".encode_utf16().chain(clean.encode_utf16()).flat_map(u16::to_le_bytes);
    assert_eq!(verdict(clean).scorecard().unwrap().failures.any, 0);
    assert_eq!(verdict(utf16.collect::<Vec<_>>()), verdict(clean));
    for text in [
        format!("\u{feff}{}\x1a", clean.replace('\n', "\r\n\r\n")),
        clean.replace('\n', "# \"note\r\t"),
        clean.replace("CX q0 q1", "cx\u{a0}Q0\tq1 ").replace("if b0\n", "IF B0"),
    ] {
        assert_eq!(verdict(&text), verdict(clean), "{text:?}");
    }
}

#[test]
fn a_bad_line_is_refused_with_its_number() {
    for (line, message) in [
        ("H q0", "\"H\" is not a gate"),
        ("CCX q0 q1", "CCX takes 3 qubits, not 2"),
        ("CX q1 q1", "CX q1 q1 names a qubit twice"),
        ("DEBUG_PRINT q1 q2 q1", "DEBUG_PRINT q1 q2 q1 names a qubit twice"),
        ("HMR q0", "HMR needs a target bit"),
        ("POP_CONDITION if b0", "POP_CONDITION takes no condition"),
        ("APPEND_TO_REGISTER q0 b0 r0", "APPEND_TO_REGISTER takes one qubit or one bit"),
        ("HMR b0 q0", "\"q0\" is out of place"),
        ("X q-1", "\"q-1\" is not a letter and a number"),
        ("X q0 if", "\"if\" needs a bit"),
        ("X q1152921504606846976", "the number 1152921504606846976 is too high"),
        ("REGISTER r70000", "registers go up to r65535"),
        ("Z_POW q0 1e-3", "\"1e-3\" is not a plain decimal"),
        ("Z_POW q0", "Z_POW needs an exponent"),
        ("INFO_TAG 'a'", "INFO_TAG needs a text in quotes"),
        ("INFO_TAG \"a\\t\"", "the only escapes are"),
    ] {
        refuses(format!("X q0\n\n{line}\n"), &format!("c:3: {message}"));
    }
    refuses("# nothing\n", "the file has no ops");
    refuses(vec![b'x'; 2 << 20], "c:1: the line is over 1 MiB long");
}

#[test]
fn a_bad_record_is_refused_with_its_number() {
    let ops = [Op::new(Gate::X, &[0]), Op::new(Gate::Cx, &[0, 1])];
    let changed = |format, offset: usize, value: u64| {
        let mut bytes = file(format, &ops);
        bytes[offset..][..8].copy_from_slice(&value.to_le_bytes());
        bytes
    };
    refuses(changed(Format::RawOpsBin, 72, 18), "op 1: 18 is not the code of a gate");
    refuses(changed(Format::RawOpsBin, 72 + 24, 1 << 60), "op 1: the number 1152921504606846976");
    refuses(changed(Format::RawOpsBin, 72 + 16, u64::MAX), "op 1: CX takes 2 qubits, not 1");
    assert_eq!(
        verdict(changed(Format::RawOpsBin, 72, 8 | 7 << 32)),
        verdict(file(Format::Kmx, &ops))
    );
    for format in [Format::OpsBin, Format::RawOpsBin] {
        refuses(changed(format, 8, 4_000_000_000), "4000000000 ops are too many");
        refuses(changed(format, 8, 2_000_000_000), "but the file ends after 2");
        refuses(changed(format, 8, 1), "goes on after the 1 ops");
        refuses([file(format, &ops), vec![1]].concat(), "c: ");
    }
}

#[test]
fn a_long_compressed_file_is_read_in_order_and_refused_where_it_is_wrong() {
    let mut ops = random_ops(70_000, 20, 3);
    ops.retain(|op| op.gate != Gate::ZPow);
    let whole = file(Format::OpsBin, &ops);
    assert_eq!(verdict(&whole), verdict(file(Format::RawOpsBin, &ops)));
    refuses(&whole[..whole.len() / 2], "after op ");
    ops[3000] = Op::new(Gate::Cx, &[1, 1]);
    refuses(file(Format::OpsBin, &ops), "op 3000: CX q1 q1 names a qubit twice");
}

#[test]
fn no_damage_to_a_file_causes_a_panic() {
    let mut random = fastrand::Rng::with_seed(4);
    let ops: Vec<Op> =
        random_ops(30, 5, 0).into_iter().filter(|op| op.gate != Gate::ZPow).collect();
    let kmb = include_bytes!("../v1/adder.kmb").to_vec();
    let files = [Format::Kmx, Format::OpsBin, Format::RawOpsBin].map(|format| file(format, &ops));
    for whole in files.iter().chain([&kmb]) {
        let loads = |bytes: &[u8]| {
            Candidate::Bytes("c".into(), bytes.into()).load(false, &|| false).is_ok()
        };
        assert!(loads(whole));
        assert!(whole == &files[0] || (0..whole.len()).all(|end| !loads(&whole[..end])));
        let damaged = (0..1500).map(|_| {
            let mut bytes = whole.clone();
            bytes[random.usize(..whole.len())] = random.u8(..);
            bytes
        });
        assert!(damaged.filter(|bytes| !loads(bytes)).count() > 300);
    }
}

#[test]
fn high_numbers_are_charged_but_take_no_room() {
    let circuit = Circuit::from_ops("", [Op::new(Gate::Ccx, &[0, 4_000_000_000, 7])]).unwrap();
    assert!(circuit.state_bits() < 10);
    let verdicts = simulate("cpu", &[circuit.into()], &Simulate::default());
    assert_eq!(verdicts[0].scorecard().unwrap().score, 4_000_000_001);
}

#[test]
fn angles_that_cancel_but_for_rounding_leave_no_phase() {
    let phases = |angles: &[&str]| {
        let lines = angles.iter().map(|angle| format!("Z_POW q0 {angle}\n"));
        let text = format!("X q0\n{}X q0", lines.collect::<String>());
        verdict(text).scorecard().unwrap().failures.phase
    };
    assert_eq!(
        [phases(&["0.1"; 20]), phases(&["0.3", "0.3", "-0.6"]), phases(&["0.25"; 8])],
        [0; 3]
    );
    assert_eq!([phases(&["0.1"; 10]), phases(&["-0.000000001"]), phases(&["0.25"; 7])], [64; 3]);
}
