//! How many replicas each device gets.

/// What a device offers.
#[derive(Clone, Copy)]
pub(super) struct Room {
    /// Replicas that it runs at once.
    pub width: usize,
    /// Steps a second of each of those, once it has been measured.
    pub pace: Option<f64>,
}

/// Gives each of `replicas` to the device that would finish its round first.
///
/// A replica on a slow device holds up the others only in lockstep. Otherwise it is a gain, so
/// every empty seat is filled before any is shared.
pub(super) fn share(rooms: &[Room], replicas: usize, in_lockstep: bool) -> Vec<usize> {
    // One that has not been measured is tried, since it may be the quickest.
    let untried = 2.0 * rooms.iter().filter_map(|room| room.pace).fold(1.0, f64::max);
    let mut counts = vec![0; rooms.len()];
    for _ in 0..replicas {
        let cost = |&device: &usize| {
            let waves = counts[device] / rooms[device].width + 1;
            (waves > 1 && !in_lockstep, waves as f64 / rooms[device].pace.unwrap_or(untried))
        };
        let cheaper =
            |a: &usize, b: &usize| cost(a).partial_cmp(&cost(b)).expect("paces are numbers");
        let Some(device) = (0..rooms.len()).min_by(cheaper) else { break };
        counts[device] += 1;
    }
    counts
}

#[test]
fn quick_seats_fill_first_and_only_lockstep_leaves_slow_ones_empty() {
    let (gpu, cpu) = (Room { width: 100, pace: Some(1e6) }, Room { width: 4, pace: Some(3.5e6) });
    assert_eq!(share(&[gpu, cpu], 3, false), [0, 3]);
    assert_eq!(share(&[gpu, cpu], 12, false), [8, 4]);
    assert_eq!(share(&[gpu, cpu], 12, true), [0, 12]);
    assert_eq!(share(&[gpu, cpu], 228, false), [200, 28]);
    assert_eq!(share(&[gpu, Room { pace: None, ..cpu }], 4, true), [0, 4]);
}
