//! The key file.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use gpupool_mesh::{Key, Settings, Worker};
use gpupool_runtime::{ErrorKind, Observer};

use crate::rig::{KEY, connect, plain, registry};

#[test]
fn a_version_1_key_still_opens_a_connection() {
    let key: Key = include_str!("../v1/public-test.key").parse().unwrap();
    let settings = Settings { listen: ([127, 0, 0, 1], 0).into(), ..Settings::default() };
    let worker = Worker::start(vec![plain()], registry(1), &key, &settings, &Observer::default());
    let worker = worker.unwrap();
    assert_eq!(connect(&key, &format!("tcp://{}", worker.address())).unwrap().len(), 1);
}

#[test]
fn a_key_file_is_private_and_is_never_overwritten() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("new/key");
    KEY.write(&path).unwrap();
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(Key::generate().unwrap().write(&path).unwrap_err().kind(), ErrorKind::Input);
    assert!(Key::read(&path).unwrap().reveal() == KEY.reveal());
    assert_eq!(fs::read_dir(path.parent().unwrap()).unwrap().count(), 1);

    for mode in [0o640, 0o604, 0o620] {
        fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
        assert!(Key::read(&path).unwrap_err().to_string().contains("chmod 600"));
    }
}

#[test]
fn a_bad_key_is_refused_without_being_quoted() {
    let (text, other) = (KEY.reveal(), Key::generate().unwrap());
    let secret_at = |text: &str| text.find("-----BEGIN PRIVATE").unwrap();
    let mixed = [&text[..secret_at(text)], &other.reveal()[secret_at(other.reveal())..]].concat();
    let error = |text: &str| text.parse::<Key>().unwrap_err().to_string();
    assert_eq!(error(&text[5..]), "not a gpupool key: make one with `gpupool keygen`");
    assert_eq!(
        error(&text.replace("key 1", "key 2")),
        "this key is for a later version of gpupool"
    );
    assert_eq!(error(&text[..text.len() - 60]), "the key is damaged: copy it again");
    assert_eq!(error(&mixed), "the key is damaged: copy it again");
    assert_eq!(format!("{:?}", *KEY), "Key(secret)");
}

#[test]
fn a_key_that_is_given_as_a_path_is_not_quoted() {
    for text in [KEY.reveal(), &KEY.reveal().replace('\n', " ")] {
        let error = Key::read(text.as_ref()).unwrap_err().to_string();
        assert!(error.contains("give the file's path"));
        assert!(KEY.reveal().lines().all(|line| line.len() < 20 || !error.contains(line)));
    }
}
