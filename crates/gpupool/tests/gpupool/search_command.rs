//! The options and exit statuses of `gpupool search`.

use serde_json::json;

use crate::command::Home;

#[test]
fn prints_a_table_or_one_json_object() {
    let home = Home::new();
    let ran = home.run("search labs --length 13 --quiet");
    assert_eq!(
        (&*ran.stdout, &*ran.stderr),
        ("score  key   solution\n6      0xca  -+-+--++-----\n", "")
    );
    let run = &home.run("--json search --top 2 labs --length 13 --devices cpu@1").json(0)["run"];
    assert_eq!(
        [&run["complete"], &run["units"], &run["resumed_units"]],
        [&json!(true), &json!("2048"), &json!("0")]
    );
    assert_eq!([&run["devices"][0]["id"], &run["devices"][0]["units"]], ["cpu@1", "2048"]);
}

#[test]
fn stop_at_gives_the_lowest_key_or_exits_1() {
    let home = Home::new();
    let all = home.run("search labs --length 24 --top 50 --json").json(0)["result"]["best"].clone();
    let hit = home.run("search labs --length 24 --top 50 --stop-at 36.5 --json").json(0);
    assert_eq!(hit["result"]["best"], json!([all[0]]));
    let missed = home.run("search labs --length 24 --top 50 --stop-at -1 --json").json(1);
    assert_eq!(missed["result"]["best"], all);
}

#[test]
fn bad_options_exit_2() {
    let home = Home::new();
    for (options, message) in [
        ("--length 65", "from 2 to 64"),
        ("--length 20 --top 0", "from 1 to 10000"),
        ("--length 20 --top 10001", "from 1 to 10000"),
        ("--length 20 --range 9..9", "no keys"),
        ("--length 20 --range 0..2^21", "only 2^20 keys"),
        ("--length 20 --stop-at nan", "not a finite number"),
        ("--length 20 --devices gpu", "\"gpu\" is not a device"),
        ("--length 60 -o absent/out", "absent/out"),
        ("--length 60 --checkpoint absent/job", "absent/job"),
    ] {
        home.run(&format!("search labs {options}")).fails(2, message);
    }
}

#[test]
fn the_output_file_gets_the_result_and_is_never_the_input() {
    let home = Home::new();
    home.write("in", "0 1 -1\n");
    let ran = home.run("search qubo in --json -o out");
    assert_eq!(std::fs::read_to_string(home.path("out")).unwrap(), ran.stdout);
    home.run("search qubo in -o ./in").fails(2, "would overwrite");
    home.run("search qubo in -o job --checkpoint job").fails(2, "would overwrite");
    assert_eq!(std::fs::read(home.path("in")).unwrap(), b"0 1 -1\n");
}
