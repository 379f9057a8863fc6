//! Colorings, judged by plain checks.

use gpupool::{Color, Colored, Graph, Observer, Options, Pool};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use crate::command::{Home, count};

pub fn random_edges(vertices: u32, percent: u32, seed: u64) -> Vec<[u32; 2]> {
    let mut random = fastrand::Rng::with_seed(seed);
    let pairs = (0..vertices).flat_map(|u| (0..u).map(move |v| [u, v]));
    pairs.filter(|_| random.u32(..100) < percent).collect()
}

pub fn dimacs(vertices: u32, edges: &[[u32; 2]]) -> String {
    let lines = edges.iter().map(|[u, v]| format!("e {} {}\n", u + 1, v + 1));
    format!("p edge {vertices} {}\n{}", edges.len(), lines.collect::<String>())
}

fn color(devices: &str, graphs: &[&Graph], request: &Color) -> Vec<Colored> {
    Pool::new(devices).unwrap().color_all(graphs, request, &Options::unsaved()).unwrap().result
}

fn graph(vertices: u32, edges: &[[u32; 2]]) -> Graph {
    Graph::from_edges(vertices.into(), edges, &Observer::quiet()).unwrap()
}

fn steps(steps: u64, replicas: usize) -> Color {
    Color { steps: Some(steps), replicas: Some(replicas), ..Color::default() }
}

/// Whether `coloring`, with its gaps filled, can be made legal in `colors`.
fn can_color(edges: &[[u32; 2]], coloring: &mut [Option<u32>], colors: u32) -> bool {
    let clashes = |[u, v]: &[u32; 2]| {
        coloring[*u as usize].is_some() && coloring[*u as usize] == coloring[*v as usize]
    };
    !edges.iter().any(clashes)
        && coloring.iter().position(Option::is_none).is_none_or(|vertex| {
            let found = (0..colors).any(|color| {
                coloring[vertex] = Some(color);
                can_color(edges, coloring, colors)
            });
            coloring[vertex] = None;
            found
        })
}

proptest! {
    #![proptest_config(Config { cases: 150, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::default() })]

    #[test]
    fn small_graphs_get_their_chromatic_number_with_fixed_colors_too(
        vertices in 0..10u32, percent in 0..=100u32, seed: u64, pins in 0..4u32,
    ) {
        let edges = random_edges(vertices, percent, seed);
        let (mut graph, mut fixed) = (graph(vertices, &edges), vec![None; vertices as usize]);
        for vertex in 0..pins.min(vertices) {
            let color = vertex % 2;
            fixed[vertex as usize] = graph.fix(vertex, color).ok().map(|()| color);
        }
        let least = (0..).find(|&colors| fixed.iter().flatten().all(|&color| color < colors) && can_color(&edges, &mut fixed, colors));
        let found = color("cpu@1", &[&graph], &Color::default()).remove(0);
        prop_assert_eq!((Some(found.colors), found.optimal), (least, true));
        prop_assert!(edges.iter().all(|&[u, v]| found.coloring[u as usize] != found.coloring[v as usize]));
        prop_assert!(fixed.iter().zip(&found.coloring).all(|(pin, color)| pin.is_none_or(|pin| pin == *color)));
    }

    #[test]
    fn larger_graphs_are_colored_legally_within_the_bound(vertices in 60..140u32, percent in 1..100u32, seed: u64) {
        let edges = random_edges(vertices, percent, seed);
        let found = color("cpu@2", &[&graph(vertices, &edges)], &steps(3000, 3)).remove(0);
        prop_assert!(edges.iter().all(|&[u, v]| found.coloring[u as usize] != found.coloring[v as usize]));
        prop_assert_eq!(found.coloring.iter().max(), Some(&(found.colors - 1)));
        prop_assert!(found.lower_bound <= found.colors);
    }
}

/// Graphs for one warp and for several, for boards in shared memory and outside it, for none at
/// all, and with a hub that overflows the counters.
fn assorted(large: bool) -> Vec<Graph> {
    let mut graphs = [(90, 50), (200, 10), (150, 90)]
        .map(|(n, percent)| graph(n, &random_edges(n, percent, 1)))
        .to_vec();
    let hub = (2..900).map(|vertex| [0, vertex]);
    graphs.push(graph(900, &random_edges(900, 2, 2).into_iter().chain(hub).collect::<Vec<_>>()));
    let mut random = fastrand::Rng::with_seed(3);
    graphs.push(graph(
        20_000,
        &(0..100_000).map(|_| [(); 2].map(|()| random.u32(..20_000))).collect::<Vec<_>>(),
    ));
    if large {
        graphs.extend(
            [(1000, 50), (1000, 90), (3000, 5)]
                .map(|(n, percent)| graph(n, &random_edges(n, percent, 4))),
        );
    }
    graphs
}

#[test]
fn a_seed_repeats_on_any_pool_and_another_differs() {
    let graphs = assorted(false);
    let (graphs, request) = (graphs.iter().collect::<Vec<_>>(), steps(30_000, 5));
    let expected = color("cpu@1", &graphs, &request);
    assert_eq!(color("cpu@3,cpu@1,cpu@2", &graphs, &request), expected);
    assert_eq!(color("cpu", &graphs[..1], &request), expected[..1]);
    assert_ne!(color("cpu", &graphs[..1], &Color { seed: 1, ..request }), expected[..1]);
    let orderings = color("cpu", &graphs, &steps(0, 1));
    assert!(expected.iter().zip(orderings).all(|(searched, first)| searched.colors < first.colors));
}

#[test]
#[ignore = "needs an H100"]
fn gpu_and_slices_repeat_the_cpus_colorings() {
    let (graphs, request) = (assorted(true), steps(60_000, 6));
    let together: Vec<_> = graphs.iter().collect();
    let expected = color("cpu", &together, &request);
    assert_eq!(color("cuda:0@64,cuda:0@32,cuda:0@16,cpu@1", &together, &request), expected);
    for (graph, expected) in graphs.iter().zip(expected) {
        assert_eq!(color("cuda:0", &[graph], &request), [expected]);
    }
}

#[test]
fn a_planted_coloring_is_found_and_ends_the_search() {
    let edges: Vec<_> =
        random_edges(300, 40, 5).into_iter().filter(|[u, v]| u % 14 != v % 14).collect();
    let found =
        color("cpu", &[&graph(300, &edges)], &Color { colors: Some(14), ..Color::default() });
    assert_eq!(found[0].colors, 14);
}

#[test]
fn exit_statuses_tell_reached_from_missed_and_the_file_is_written_either_way() {
    let (home, edges) = (Home::new(), random_edges(120, 50, 7));
    home.write("g", dimacs(120, &edges));
    for (options, code) in [
        ("--colors 19", 0),
        ("--colors 12 --time-limit 0.2", 1),
        ("--colors 3", 1),
        ("--time-limit 0.2", 0),
    ] {
        let ran = home.run(&format!("color g --json -o out {options}"));
        let colors = ran.json(code)["result"][0]["colors"].clone();
        let text = std::fs::read_to_string(home.path("out")).unwrap();
        let pair = |line: &str| line.split(' ').map(|cell| cell.parse().unwrap()).collect();
        let lines: Vec<Vec<u32>> = text.lines().map(pair).collect();
        assert!(lines.iter().map(|line| line[0]).eq(1..=120));
        assert!(edges.iter().all(|&[u, v]| lines[u as usize][1] != lines[v as usize][1]));
        assert_eq!(json!(lines.iter().map(|line| line[1]).max()), colors);
        assert_eq!(
            ran.stderr.contains("repeat the command"),
            options.contains("time"),
            "{}",
            ran.stderr
        );
        std::fs::remove_file(home.path("out")).unwrap();
    }
    home.run("color g -o g").fails(2, "overwrite an input");
    home.run("color g --replicas 0").fails(2, "1 to 65536 replicas");
}

#[test]
fn several_graphs_get_a_folder_and_a_broken_one_loses_nothing_else() {
    let home = Home::new();
    home.write("a.col", dimacs(3, &[[0, 1], [1, 2]]));
    home.write("b.col", "p edge 2 1\ne 1 3\n");
    let result = home.run("color b.col a.col --json -o out").json(2)["result"].clone();
    let error = "b.col:2: edge 1-3 names vertex 3, but the header says 2 vertices";
    let good = json!({"file": "a.col", "vertices": 3, "edges": 2, "colors": 2, "lower_bound": 2, "optimal": true});
    assert_eq!(result, json!([{"file": "b.col", "error": error}, good]));
    assert_eq!(
        std::fs::read_to_string(home.path("out/a.col.coloring")).unwrap(),
        "1 1\n2 2\n3 1\n"
    );
    home.run("color a.col ./a.col -o out").fails(2, "would share an output");
}

#[test]
fn a_run_that_is_stopped_again_and_again_ends_as_one_that_is_not() {
    let home = Home::new();
    home.write("g", dimacs(150, &random_edges(150, 50, 8)));
    let job = "color g --steps 400000 --replicas 2 --json";
    let whole = home.run(&format!("{job} -o whole")).json(0);
    let mut limit = whole["run"]["seconds"].as_f64().unwrap() / 20.0;
    let last = loop {
        limit *= 1.3;
        let part =
            home.run(&format!("{job} -o parts --time-limit {limit} --devices cpu@1,cpu@1")).json(0);
        if part["run"]["complete"] == true {
            break part;
        }
    };
    assert!(count(&last["run"]["resumed_units"]) > 0);
    assert_eq!(
        std::fs::read(home.path("parts")).unwrap(),
        std::fs::read(home.path("whole")).unwrap()
    );
}

#[test]
fn a_run_with_no_time_still_gives_what_was_saved() {
    let home = Home::new();
    home.write("g", dimacs(200, &random_edges(200, 50, 9)));
    let result = |options| {
        home.run(&format!("color g --json --steps 50000 {options}")).json(0)["result"].clone()
    };
    let (first, best) = (result("--time-limit 0"), result("--checkpoint job"));
    assert!(best[0]["colors"].as_u64() < first[0]["colors"].as_u64());
    assert_eq!(result("--checkpoint job --time-limit 0"), best);
}

#[test]
fn small_components_and_a_hub_are_proven_without_a_search() {
    // Each component is the Grötzsch graph, which needs 4 colors and has no triangle.
    let spokes =
        |i: u32| [[i, (i + 1) % 5], [5 + i, (i + 1) % 5], [5 + i, (i + 4) % 5], [5 + i, 10]];
    let copies = (0..20)
        .flat_map(|copy| (0..5).flat_map(spokes).map(move |edge| edge.map(|end| 11 * copy + end)));
    let edges: Vec<_> = copies.chain((0..220).map(|vertex| [vertex, 220])).collect();
    let found = color("cpu", &[&graph(221, &edges)], &steps(0, 1)).remove(0);
    assert_eq!((found.colors, found.optimal), (5, true));
}

#[test]
fn opens_a_coloring_checkpoint_of_format_1() {
    let home = Home::new();
    home.write("g", include_bytes!("../v1/graph.txt"));
    home.write("job", include_bytes!("../v1/color.checkpoint"));
    let job = "color g --steps 1000000 --replicas 2 --json";
    let resumed = home.run(&format!("{job} --checkpoint job -o resumed")).json(0);
    assert!(
        (1..count(&resumed["run"]["units"])).contains(&count(&resumed["run"]["resumed_units"]))
    );
    assert_eq!(resumed["result"], home.run(&format!("{job} -o fresh")).json(0)["result"]);
    assert_eq!(
        std::fs::read(home.path("resumed")).unwrap(),
        std::fs::read(home.path("fresh")).unwrap()
    );
}
