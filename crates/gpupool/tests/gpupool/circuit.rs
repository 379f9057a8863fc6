//! The simulator against the reference, and on different pools.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use gpupool::circuit::{Gate, Generated, Inversion, Op, Scorecard, Uncompute, Verdict};
use gpupool::{Candidate, Check, Circuit, Options, Pool, Simulate};
use gpupool_workloads::circuit::{compare_with_reference, random_ops};

const WAYS: [Uncompute; 2] = [Uncompute::Measured, Uncompute::Unitary];

pub fn request(check: &Check, shots: u64) -> Simulate {
    Simulate { shots: Some(shots), check: check.clone(), ..Simulate::default() }
}

pub fn simulate(devices: &str, candidates: &[Candidate], request: &Simulate) -> Vec<Verdict> {
    let pool = Pool::new(devices).unwrap();
    pool.simulate(candidates.to_vec(), request, &Options::unsaved()).unwrap().result
}

fn score(devices: &str, ops: impl IntoIterator<Item = Op>, request: &Simulate) -> Scorecard {
    let circuit = Circuit::from_ops("", ops).unwrap();
    simulate(devices, &[circuit.into()], request)[0].scorecard().unwrap().clone()
}

fn random_circuits_match_the_reference(devices: &str) {
    let mut random = fastrand::Rng::with_seed(5);
    // Then several pages, slots beyond 16 bits, and a state that leaves a GPU few words.
    let small = (0..150).map(|_| (random.usize(..60), random.u32(3..9), random.u64(1..80)));
    let large = [(3000, 30, 600), (4000, 300, 70), (3000, 40_000, 3), (3000, 5000, 20)];
    for (seed, (count, qubits, shots)) in (0..).zip(small.chain(large)) {
        let ops = random_ops(count, qubits, seed);
        let card = score(devices, ops.clone(), &Simulate { seed, ..request(&Check::None, shots) });
        compare_with_reference(&ops, seed, &card)
            .unwrap_or_else(|why| panic!("seed {seed}: {why}"));
    }
}

#[test]
fn random_circuits_match_the_reference_on_the_cpu() {
    random_circuits_match_the_reference("cpu");
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_random_circuits_match_the_reference() {
    random_circuits_match_the_reference("cuda:0");
}

fn designs() -> Vec<Generated> {
    let mut designs = vec![Generated::mix(2)];
    for way in WAYS {
        designs.extend([1, 2, 3, 64, 300].map(|width| Generated::adder(width, way)));
        designs.extend(["3", "255", "2^32-5", "2^65-49"].map(|p| Generated::multiplier(p, way)));
        for (curve, inversion) in [
            ("p=251,a=0,b=7", Inversion::Lookup),
            ("p=251,a=0,b=7", Inversion::Fermat),
            ("p=17,a=-3,b=0", Inversion::Lookup),
            ("p=65537,a=2,b=3", Inversion::Fermat),
        ] {
            designs.push(Generated::point_adder(&curve.parse().unwrap(), inversion, way));
        }
    }
    designs.into_iter().map(Result::unwrap).collect()
}

#[test]
fn generated_circuits_pass_and_fail_without_one_toffoli_gate() {
    for (index, design) in designs().iter().enumerate() {
        let request = request(design.check(), 4000);
        let failures = score("cpu", design.ops(), &request).failures;
        assert_eq!((failures.value, failures.any), (Some(0), 0), "design {index}");
        // Some gates never act, such as one on the carry into the lowest place.
        let toffolis =
            Vec::from_iter(design.ops().enumerate().filter(|(_, op)| op.gate == Gate::Ccx));
        let mut gaps = toffolis.iter().step_by(toffolis.len() / 16 + 1).map(|(gap, _)| *gap);
        let matters = |gap| {
            let spoilt = design.ops().take(gap).chain(design.ops().skip(gap + 1));
            score("cpu", spoilt, &request).failures.any > 0
        };
        assert!(toffolis.is_empty() || gaps.any(matters), "design {index}");
    }
}

#[test]
fn padding_reaches_its_count_and_changes_no_result() {
    for way in WAYS {
        let design = Generated::multiplier("251", way).unwrap().padded(24_176).unwrap();
        let card = score("cpu", design.ops(), &request(design.check(), 600));
        assert!(
            card.failures.any == 0 && (24_175.0..=24_176.0).contains(&card.toffoli),
            "{card:?}"
        );
    }
}

#[test]
fn the_mix_has_the_shares_and_the_state_of_a_challenge_entry() {
    let ops = |rounds| Generated::mix(rounds).unwrap().ops().collect::<Vec<_>>();
    let (few, more) = (ops(10), ops(20));
    let known = [
        (Gate::Cx, 4_211_256),
        (Gate::Ccx, 1_333_185),
        (Gate::X, 640_940),
        (Gate::Cz, 513_659),
        (Gate::Hmr, 512_800),
        (Gate::R, 486_717),
        (Gate::PushCondition, 478_182),
        (Gate::Swap, 276_124),
    ];
    for (gate, count) in known {
        let of = |ops: &[Op]| ops.iter().filter(|op| op.gate == gate).count() as f64;
        let whole = (of(&more) - of(&few)) / (more.len() - few.len()) as f64 * 8_961_419.0;
        assert!((whole / f64::from(count) - 1.0).abs() < 0.1, "{gate:?}: {whole}");
    }
    let circuit = Circuit::from_ops("", more).unwrap();
    assert_eq!((circuit.qubits(), circuit.widths()), (1150, vec![256; 4]));
    assert!((2700..3000).contains(&circuit.state_bits()), "{}", circuit.state_bits());
}

#[test]
fn ancillas_and_bits_that_are_used_once_share_slots() {
    let once = |id: u32| {
        let measure = Op { bit: 1000 * id, ..Op::new(Gate::Hmr, &[1000 * id + 1]) };
        [
            Op::new(Gate::Cx, &[0, 1000 * id + 1]),
            measure,
            Op { condition: 1000 * id, ..Op::new(Gate::Z, &[0]) },
        ]
    };
    let input = Op { register: 0, ..Op::new(Gate::AppendToRegister, &[0]) };
    let circuit =
        Circuit::from_ops("", [input].into_iter().chain((0..50_000).flat_map(once))).unwrap();
    assert!(
        circuit.state_bits() < 400 && circuit.qubits() == 49_999_002,
        "{}",
        circuit.state_bits()
    );
    let verdicts = simulate("cpu", &[circuit.into()], &Simulate::default());
    assert_eq!(verdicts[0].scorecard().unwrap().failures.any, 0);
}

/// Circuits of many sizes, some of which fail, with each check that suits some of them.
fn pools_agree(pools: &[&str], shots: u64) {
    let designs = designs();
    let random = (0..20).map(|seed| random_ops(20 << (seed % 8), 9, seed));
    let ops = designs.iter().map(|design| design.ops().collect()).chain(random);
    let candidates: Vec<Candidate> =
        ops.map(|ops: Vec<Op>| Circuit::from_ops("", ops).unwrap().into()).collect();
    let large = [
        "secp256k1".parse().map(Check::PointAdd),
        "r0 = r1 / r0 ^ 3 mod 2^61-1".parse().map(Check::Expect),
    ];
    let large = large.map(Result::unwrap);
    for check in [
        &Check::None,
        designs[4].check(),
        designs[7].check(),
        designs[10].check(),
        &large[0],
        &large[1],
    ] {
        let expected = simulate(pools[0], &candidates, &request(check, shots));
        assert!(expected.iter().flat_map(Verdict::scorecard).any(|card| card.failures.any > 0));
        for devices in &pools[1..] {
            assert!(
                simulate(devices, &candidates, &request(check, shots)) == expected,
                "{devices}: {check:?}"
            );
        }
    }
}

#[test]
fn verdicts_do_not_depend_on_the_cpu_devices() {
    pools_agree(&["cpu@1", "cpu@3,cpu@1"], 2100);
}

#[test]
#[ignore = "needs an H100"]
fn gpu_and_slices_give_the_cpus_verdicts() {
    pools_agree(&["cpu", "cuda:0", "cuda:0@64,cuda:0@32,cuda:0@16", "auto"], 50_001);
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_carries_a_state_from_launch_to_launch() {
    // The first is too large for shared memory, and the second too long for one launch.
    let wide = Generated::adder(20_000, Uncompute::Unitary).unwrap().padded(400_000).unwrap();
    for design in [wide, Generated::mix(3000).unwrap()] {
        let candidates = [design.circuit("").unwrap().into()];
        let [cpu, gpu] =
            ["cpu", "cuda:0"].map(|it| simulate(it, &candidates, &request(design.check(), 2000)));
        assert_eq!((&gpu, gpu[0].scorecard().unwrap().failures.any), (&cpu, 0));
    }
}

#[test]
fn a_stream_answers_before_its_next_candidate_exists() {
    let (sender, candidates) = std::sync::mpsc::channel();
    let pool = Pool::new("cpu").unwrap();
    let mut verdicts =
        pool.simulate_iter(candidates, &Simulate::default(), &Options::unsaved()).unwrap();
    for width in 2..6 {
        sender.send(Generated::adder(width, WAYS[0]).unwrap().circuit("").unwrap()).unwrap();
        assert_eq!(
            verdicts.next().unwrap().unwrap().scorecard().unwrap().toffoli,
            f64::from(width - 1)
        );
    }
    drop(sender);
    assert!(verdicts.next().is_none());
}

#[test]
fn a_stream_does_not_hold_back_the_verdict_of_a_long_candidate() {
    let stop = Arc::new(AtomicBool::new(false));
    let stopped = stop.clone();
    let options =
        Options { interrupt: Some(Arc::new(move || stopped.load(Relaxed))), ..Options::unsaved() };
    let (inbox, mut verdicts) = Pool::new("cpu")
        .unwrap()
        .simulate_stream(&request(&Check::None, 1 << 22), &options)
        .unwrap();
    let adder = Generated::adder(2, WAYS[0]).unwrap().circuit("").unwrap().into();
    assert!(inbox.push(&adder) && inbox.push(&adder));
    assert!(verdicts.next().unwrap().unwrap().scorecard().unwrap().complete);
    // The second was waiting all along, and has not been run with the first.
    stop.store(true, Relaxed);
    assert!(verdicts.next().is_none());
}

#[test]
fn a_stream_whose_generator_panics_ends_with_an_error() {
    let adders = [2, 0].into_iter().map(|width| Generated::adder(width, WAYS[0]).unwrap());
    let candidates = adders.map(|adder| adder.circuit("").unwrap());
    let pool = Pool::new("cpu").unwrap();
    let verdicts = pool.simulate_iter(candidates, &Simulate::default(), &Options::unsaved());
    assert_eq!(Vec::from_iter(verdicts.unwrap().map(|verdict| verdict.is_ok())), [true, false]);
}

#[test]
#[cfg(target_os = "linux")]
fn an_interrupt_does_not_wait_for_a_silent_pipe() {
    let (reader, _writer) = std::io::pipe().unwrap();
    let path = format!("/dev/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&reader));
    let options = Options { interrupt: Some(Arc::new(|| true)), ..Options::unsaved() };
    let outcome = Pool::new("cpu").unwrap().simulate([&path], &Simulate::default(), &options);
    assert_eq!(outcome.err().map(|error| error.kind()), Some(gpupool::ErrorKind::Interrupted));
}
