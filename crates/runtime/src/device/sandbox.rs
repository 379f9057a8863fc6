//! Runs a job in a child process, so that a kernel which faults or never returns harms nothing else.
//!
//! The two talk over a socket that is the child's standard input, since a kernel may print. Each
//! message is its length in 8 bytes, then its bytes.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{Cpu, Device, LocalDevice, Processor, Reporter, Session, contain};
use crate::buffer::{Buffer, Output, Place};
use crate::cuda::Gpu;
use crate::{Cancel, Chunk, Description, Error, ErrorKind, Job, Result, Runner, wire};

/// How often a parent that waits for its child looks whether anyone still cares.
const POLL: Duration = Duration::from_millis(20);

/// A command that ends in a call of [`Sandbox::serve`]: the program, then its arguments.
#[derive(Clone, Debug)]
pub struct Sandbox(pub OsString, pub Vec<OsString>);

#[derive(Serialize, Deserialize)]
enum Hardware {
    Cpu { threads: usize },
    Gpu { ordinal: usize, slice: Option<Range<u32>> },
}

/// A chunk, before the bytes of its inputs.
#[derive(Serialize, Deserialize)]
struct Request {
    units: Range<u128>,
    brief: Vec<u8>,
    inputs: Vec<usize>,
    outputs: Vec<usize>,
}

impl Sandbox {
    /// Opens a job on the hardware of `device`, in a new process that ends with the session.
    pub fn open(
        &self,
        description: Description,
        device: &dyn Device,
        reporter: Reporter,
    ) -> Result<Box<dyn Session>> {
        let processor =
            device.processor().ok_or_else(|| Error::device("the device is not local"))?;
        // A thread of its own, so that other jobs never queue behind a kernel that is stuck.
        let apart = LocalDevice::new(device.info().id.clone(), processor.clone());
        Ok(apart.open(Arc::new(Sandboxed { sandbox: self.clone(), description }), reporter))
    }

    /// The child's side. It returns when the parent has gone.
    pub fn serve(rebuild: fn(&Description) -> Result<Arc<dyn Job>>) -> Result<()> {
        // A stuck kernel keeps this process from ever seeing that the socket has closed.
        #[cfg(target_os = "linux")]
        let _ =
            rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL));
        let socket = io::stdin().as_fd().try_clone_to_owned().map_err(broken)?.into();
        let mut parent = Link { socket, cancel: Cancel::default() };
        let (description, hardware) = parent.receive()?;
        let prepared = contain(|| rebuild(&description)?.prepare(&processor(hardware)?));
        parent.send(&prepared.as_ref().map(|runner| runner.granule()))?;
        let Ok(mut runner) = prepared else { return Ok(()) };
        while let Ok(Request { units, brief, inputs, outputs }) = parent.receive() {
            let mut input = |len| {
                let mut room = Output::allocate(Place::Host, len)?;
                parent.read(room.host_bytes())?;
                Ok(room.buffer().clone())
            };
            let inputs = inputs.into_iter().map(&mut input).collect::<Result<_>>()?;
            let outputs = outputs
                .into_iter()
                .map(|len| Output::allocate(Place::Host, len))
                .collect::<Result<_>>()?;
            let chunk = Chunk { units, brief, inputs, outputs };
            let partial = contain(|| runner.run(&chunk, &Cancel::default()));
            parent.send(&partial)?;
            if partial.is_ok() {
                chunk.outputs.iter().try_for_each(|output| parent.write_buffer(output.buffer()))?;
            }
        }
        Ok(())
    }
}

fn processor(hardware: Hardware) -> Result<Processor> {
    Ok(match hardware {
        Hardware::Cpu { threads } => Processor::Cpu(Cpu::new(threads)),
        Hardware::Gpu { ordinal, slice } => {
            let card =
                crate::cuda::cards()?.get(ordinal).ok_or_else(|| Error::device("no such GPU"))?;
            Processor::Gpu(slice.map_or_else(|| Gpu::whole(card), |slice| Gpu::slice(card, slice))?)
        }
    })
}

fn broken(why: io::Error) -> Error {
    Error::new(ErrorKind::Fault, format!("the job's own process has ended: {why}"))
}

struct Link {
    socket: UnixStream,
    cancel: Cancel,
}

impl Link {
    /// Calls `step` with the bytes moved so far, until it has moved `len`.
    fn pump(
        &mut self,
        len: usize,
        mut step: impl FnMut(&mut UnixStream, usize) -> io::Result<usize>,
    ) -> Result<()> {
        let mut done = 0;
        while done < len {
            self.cancel.check()?;
            match step(&mut self.socket, done) {
                Ok(0) => return Err(broken(io::ErrorKind::UnexpectedEof.into())),
                Ok(moved) => done += moved,
                Err(why)
                    if matches!(
                        why.kind(),
                        io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted
                    ) => {}
                Err(why) => return Err(broken(why)),
            }
        }
        Ok(())
    }

    fn read(&mut self, to: &mut [u8]) -> Result<()> {
        self.pump(to.len(), |socket, done| socket.read(&mut to[done..]))
    }

    fn write(&mut self, from: &[u8]) -> Result<()> {
        self.pump(from.len(), |socket, done| socket.write(&from[done..]))
    }

    fn write_buffer(&mut self, buffer: &Buffer) -> Result<()> {
        self.write(buffer.as_host().ok_or_else(on_host_only)?)
    }

    fn send(&mut self, message: &impl Serialize) -> Result<()> {
        let bytes = wire::encode(message);
        self.write(&(bytes.len() as u64).to_le_bytes()).and_then(|()| self.write(&bytes))
    }

    fn receive<T: DeserializeOwned>(&mut self) -> Result<T> {
        let mut len = [0; 8];
        self.read(&mut len)?;
        let mut bytes = vec![0; u64::from_le_bytes(len) as usize];
        self.read(&mut bytes)?;
        wire::decode(&bytes)
    }
}

fn on_host_only() -> Error {
    Error::new(ErrorKind::Fault, "a job in its own process takes only host memory")
}

struct Sandboxed {
    sandbox: Sandbox,
    description: Description,
}

impl Job for Sandboxed {
    fn prepare(&self, processor: &Processor) -> Result<Box<dyn Runner>> {
        let Sandbox(program, arguments) = &self.sandbox;
        let start = || {
            let (socket, theirs) = UnixStream::pair()?;
            socket.set_read_timeout(Some(POLL)).and(socket.set_write_timeout(Some(POLL)))?;
            let child =
                Command::new(program).args(arguments).stdin(OwnedFd::from(theirs)).spawn()?;
            Ok(Proxy { child, link: Link { socket, cancel: Cancel::default() }, granule: 1 })
        };
        let mut proxy = start().map_err(|why: io::Error| {
            Error::device(format!("cannot start {}: {why}", program.display()))
        })?;
        let hardware = match processor {
            Processor::Cpu(cpu) => Hardware::Cpu { threads: cpu.threads() },
            Processor::Gpu(gpu) => {
                Hardware::Gpu { ordinal: gpu.card().ordinal(), slice: gpu.share() }
            }
        };
        proxy.link.send(&(&self.description, hardware))?;
        proxy.granule = proxy.link.receive::<Result<u128>>()??;
        Ok(Box::new(proxy))
    }
}

struct Proxy {
    child: Child,
    link: Link,
    granule: u128,
}

impl Runner for Proxy {
    fn granule(&self) -> u128 {
        self.granule
    }

    fn run(&mut self, chunk: &Chunk, cancel: &Cancel) -> Result<Vec<u8>> {
        self.link.cancel = cancel.clone();
        self.link.send(&Request {
            units: chunk.units.clone(),
            brief: chunk.brief.clone(),
            inputs: chunk.inputs.iter().map(Buffer::len).collect(),
            outputs: chunk.outputs.iter().map(|output| output.buffer().len()).collect(),
        })?;
        chunk.inputs.iter().try_for_each(|input| self.link.write_buffer(input))?;
        let partial = self.link.receive::<Result<Vec<u8>>>()??;
        for output in &chunk.outputs {
            // SAFETY: only this runner writes the chunk's outputs.
            let mut whole = unsafe { output.part(0..output.buffer().len()) };
            self.link.read(whole.as_host().ok_or_else(on_host_only)?)?;
        }
        Ok(partial)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
