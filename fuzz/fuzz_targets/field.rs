//! Field elements as text, JSON, `.npy`, `.wtns` or raw records, and circom's `.r1cs` and `.sym`.
#![no_main]

use gpupool::{ByteOrder, Field, Options, R1cs, Reading, Values, decimal};
use gpupool_fuzz::{POOL, accepted_from, file, join, npy, part, sow};

const NAMES: [&str; 8] = ["a", "a.txt", "a.csv", "a.json", "a.npy", "a.wtns", "a.bin", "a.sym"];
const CIRCUIT: u8 = 64;

fn values(choice: u8, bytes: &[u8]) -> Option<()> {
    let path = file(NAMES[usize::from(choice & 7)], bytes);
    let byte_order = (choice & 8 != 0).then_some(ByteOrder::Big);
    let reading = Reading { byte_order, reduce: choice & 16 != 0 };
    let prime = if choice & 32 == 0 { "bn254" } else { "251" }.parse().unwrap();
    let values = accepted_from(&path, Values::read(&path, &prime, reading))?;
    let elements = Field::new(POOL.clone(), prime).view(values).to_vec(&Options::unsaved());
    for element in accepted_from(&path, elements)? {
        assert_eq!(prime.element(&decimal(element), false), Ok(element));
    }
    Some(())
}

fn circuit(choice: u8, bytes: &[u8]) -> Option<()> {
    let (rows, second) = part(bytes);
    let (path, name) = (file("a.r1cs", rows), NAMES[usize::from(choice & 7)]);
    let mut circuit = accepted_from(&path, R1cs::view(&path))?;
    let path = file(name, second?);
    if name == "a.sym" {
        circuit = accepted_from(&path, circuit.with_names(&path))?;
        let is_named = |row| circuit.signals_in(row).len() == circuit.wires_in(row).len();
        assert!((0..circuit.constraints()).all(is_named));
    } else {
        let witness = accepted_from(&path, circuit.read_witness(&path))?;
        let (verdict, _) = witness.check(&POOL, &Options::unsaved()).unwrap();
        assert!(verdict.violated_rows.iter().all(|&row| row < circuit.constraints()));
    }
    Some(())
}

/// A circom file whose sections are numbered from 1, and hold 32-bit words.
fn container(magic: &str, sections: &[&[u32]]) -> Vec<u8> {
    let mut words = vec![1, sections.len() as u32];
    for (section, kind) in sections.iter().zip(1..) {
        words.extend([kind, 4 * section.len() as u32, 0].iter().chain(*section));
    }
    magic.bytes().chain(words.into_iter().flat_map(u32::to_le_bytes)).collect()
}

fn seeds() -> Vec<(u8, Vec<u8>)> {
    // w1 * w1 = w2, modulo 251.
    let header = [4, 251, 3, 1, 0, 1, 3, 0, 1];
    let square = container("r1cs", &[&header, &[1, 1, 1, 1, 1, 1, 1, 2, 1], &[0; 6], &[0]]);
    let witness = container("wtns", &[&[4, 251, 3], &[1, 5, 25]]);
    vec![
        (1 | 16, "# values\n2\r\n-0x1f\n\"250\";\n".into()),
        (2, ",7\n,8\n\n".into()),
        (3, r#"["5", 0, "0x10"]"#.into()),
        (4, npy(">u8", "True", "(2, 4)", &[1; 64])),
        (5 | 32, witness.clone()),
        (6 | 8, vec![1; 64]),
        (CIRCUIT | 3, join(&square, "[1, 5, 26]")),
        (CIRCUIT | 5, join(&square, witness)),
        (CIRCUIT | 7, join(&square, "1,1,0,main.x\n2,-1,0,main.y\n3,2,0,main.z[0]\n")),
    ]
}

libfuzzer_sys::fuzz_target!(init: sow("field", &seeds()), |input: &[u8]| {
    input.split_first().and_then(|(&choice, rest)| match choice & CIRCUIT {
        0 => values(choice, rest),
        _ => circuit(choice, rest),
    });
});
