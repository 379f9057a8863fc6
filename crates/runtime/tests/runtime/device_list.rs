//! The `--devices` syntax.

use gpupool_runtime::device::Worker;
use gpupool_runtime::{DeviceList, ErrorKind};

#[test]
fn letter_case_and_spaces_do_not_matter() {
    let parse = |list: &str| list.parse::<DeviceList>().unwrap();
    assert_eq!(
        parse(" CUDA:0-3 , Cuda:ALL@8,CPU@2,cuda:GPU-AB,"),
        parse("cuda:0-3,cuda:*@8,cpu@2,cuda:gpu-ab")
    );
    let worker = Worker { address: "lab:9000".into(), device: Some("cuda:0@32".into()) };
    assert_eq!(parse("auto,tcp://lab:9000/cuda:0@32").workers().collect::<Vec<_>>(), [&worker]);
}

#[test]
fn a_bad_entry_is_named() {
    for bad in [
        "gpu",
        "cuda",
        "cuda:",
        "cuda:3-1",
        "cuda:-1",
        "cpu@0",
        "cpu@99999",
        "auto@2",
        "tcp://",
        "cuda:gpu-",
    ] {
        let error = format!("cpu,{bad}").parse::<DeviceList>().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Input);
        assert!(error.to_string().starts_with(&format!("{bad:?} is not a device")), "{error}");
    }
    assert!(" , ".parse::<DeviceList>().is_err());
}

#[test]
fn repeated_devices_get_distinct_ids() {
    let devices = crate::sum::devices("cpu@1,cpu@2,cpu@1");
    let found: Vec<_> =
        devices.iter().map(|device| (&*device.info().id, device.info().processors)).collect();
    assert_eq!(found, [("cpu@1", 1), ("cpu@2", 2), ("cpu@1#2", 1)]);
}
