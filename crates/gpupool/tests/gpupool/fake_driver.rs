//! A stand-in for libcuda that lists cards and runs nothing. `drivers.rs` compiles it on its own.

use std::ffi::c_char;

fn setting(name: &str) -> i32 {
    std::env::var(name).unwrap().parse().unwrap()
}

macro_rules! calls {
    ($($name:ident($($argument:tt: $type:ty),*) => $status:expr, $effect:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> i32 {
            $effect;
            $status
        }
    )*};
}

calls! {
    cuDriverGetVersion(to: &mut i32) => 0, *to = setting("FAKE_VERSION");
    cuInit(_: u32) => if setting("FAKE_CARDS") == 0 { 100 } else { 0 }, ();
    cuGetErrorString(_: i32, to: &mut *const c_char) => 0, *to = c"the fake says no".as_ptr();
    cuDeviceGetCount(to: &mut i32) => 0, *to = setting("FAKE_CARDS");
    cuDeviceGet(to: &mut i32, ordinal: i32) => 0, *to = ordinal;
    cuDeviceGetName(to: &mut [u8; 5], _: i32, _: i32) => 0, *to = *b"Fake\0";
    cuDeviceGetPCIBusId(to: &mut [u8; 4], _: i32, _: i32) => 0, *to = *b"0:1\0";
    cuDeviceGetUuid_v2(to: &mut [u8; 16], card: i32) => 0, *to = [0xa0 + card as u8; 16];
    cuDeviceTotalMem_v2(to: &mut usize, _: i32) => 0, *to = 1 << 30;
    // Attributes 75 and 76 are the compute capability, which for card 2 is too old.
    cuDeviceGetAttribute(to: &mut i32, which: i32, card: i32) => 0,
        *to = match which { 75 if card == 2 => 5, 75 => 8, 76 => 6, _ => 80 };
    cuDevicePrimaryCtxRetain(_: usize, _: i32) => 46, ();
}
