//! Field arrays through the Rust API.

use gpupool::{ErrorKind, Options, Pool, Prime, U256};

use crate::field_cases::agrees_with_arkworks;

#[test]
fn agrees_with_arkworks_on_the_cpu() {
    agrees_with_arkworks(&Pool::new("cpu").unwrap(), &[1 << 11, 1 << 13, 1 << 17]);
}

#[test]
fn agrees_with_arkworks_on_unequal_cpu_devices() {
    agrees_with_arkworks(&Pool::new("cpu@1,cpu@2,cpu@1").unwrap(), &[1 << 14]);
}

#[test]
#[ignore = "needs a GPU"]
fn agrees_with_arkworks_on_a_gpu() {
    // An H100's threads in an inversion and in a fold, and a piece of two inputs and an output.
    agrees_with_arkworks(&Pool::new("cuda:0").unwrap(), &[132 * 128, 132 * 1024, (32 << 20) / 96]);
}

#[test]
#[ignore = "needs an H100"]
fn agrees_with_arkworks_on_gpu_slices() {
    agrees_with_arkworks(&Pool::new("cuda:0@64,cuda:0@32,cuda:0@16").unwrap(), &[1 << 16]);
}

#[test]
#[ignore = "needs a GPU"]
fn a_gpu_inverts_an_array_whose_scratch_comes_in_pieces() {
    let (field, options) =
        (Pool::new("cuda:0").unwrap().field("bn254").unwrap(), &Options::default());
    let count = (1 << 24) + 77;
    let a = field.array((1..=count).map(U256::from).collect::<Vec<_>>(), options).unwrap();
    assert_eq!((a.square() / &a).sum(options).unwrap(), (count * (count + 1) / 2).into());
    assert_eq!(((&a + 1) / (&a + 1) * &a).evaluate(options).unwrap().sum(options), a.sum(options));
    let error = (&a / (&a - count)).sum(options).unwrap_err().to_string();
    assert!(error.starts_with(&format!("index {}:", count - 1)), "{error}");
}

#[test]
fn shards_follow_the_devices_sizes_and_arrays_that_lie_differently_still_mix() {
    let (pool, options) = (Pool::new("cpu@1,cpu@3").unwrap(), &Options::default());
    let (field, values) =
        (pool.field("bn254").unwrap(), (0..100).map(U256::from).collect::<Vec<_>>());
    let whole = field.array(values.clone(), options).unwrap();
    let cut = field.with_smallest_shard(50).array(values, options).unwrap();
    assert_eq!(whole.shards(), [(0..100, "cpu@3")]);
    assert_eq!(cut.shards(), [(0..75, "cpu@3"), (75..100, "cpu@1")]);
    for (a, b) in [(&whole, &cut), (&cut, &whole)] {
        assert_eq!((a * b).evaluate(options).unwrap().sum(options).unwrap(), 328_350.into());
    }
}

#[test]
fn a_chain_of_any_depth_runs_or_is_refused_and_is_freed() {
    let (field, options) = (Pool::new("cpu").unwrap().field("251").unwrap(), &Options::default());
    let a = field.view(vec![U256::ONE]);
    let chain = |length| (0..length).fold(a.clone(), |sum, _| sum + &a).to_vec(options);
    assert_eq!(chain(100_000).unwrap(), [(100_001 % 251).into()]);
    assert!(chain(1 << 20).unwrap_err().to_string().contains("evaluate a part of it first"));
    // Each square of a plain value moves it further from Montgomery form.
    let squares = (0..100).fold(field.view(vec![U256::from(6)]), |x, _| x.square());
    assert_eq!(squares.to_vec(options).unwrap(), [(0..100).fold(6, |x, _| x * x % 251).into()]);
}

#[test]
fn operands_that_do_not_go_together_are_refused() {
    let pool = Pool::new("cpu").unwrap();
    let array = |pool: &Pool, name, len| pool.field(name).unwrap().view(vec![U256::ONE; len]);
    let a = array(&pool, "251", 2);
    for (expression, cause) in [
        (&a + array(&pool, "251", 3), "2 and 3 elements"),
        (&a + array(&pool, "bn128", 2), "in GF(251) and in bn254"),
        (&a + array(&Pool::new("cpu").unwrap(), "251", 2), "different pools"),
        (&a * 251, "not below the prime"),
        (&a / 0, "a scalar that is zero"),
    ] {
        let error = (expression + 1).sum(&Options::default()).unwrap_err();
        assert!(error.kind() == ErrorKind::Input && error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn a_field_needs_an_odd_prime() {
    let is_field = |text: &str| text.parse::<Prime>().is_ok();
    for number in 0..600u32 {
        let is_odd_prime = number > 2 && (2..number).all(|divisor| number % divisor != 0);
        assert_eq!(is_field(&number.to_string()), is_odd_prime, "{number}");
    }
    assert!(["BLS12381", "BN254_Fq", "0xffffffff00000001"].into_iter().all(is_field));
    // It passes Miller and Rabin's test to each of the first twelve prime bases.
    let (pseudoprime, too_large) =
        ("318665857834031151167461", format!("0x1{}129", "0".repeat(61)));
    assert!(![pseudoprime, &too_large, "bn256", "-7", ""].into_iter().any(is_field));
}
