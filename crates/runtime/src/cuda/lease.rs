//! Streams and workspaces that outlive a job, because making them costs more than a small job does.

use std::any::{Any, TypeId};
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use parking_lot::Mutex;

use super::Gpu;
use super::gpu::Resources;
use crate::Result;

/// What a device has that nobody is using.
pub(super) type Shelf = Mutex<Vec<(TypeId, Box<dyn Any + Send>)>>;

/// Goes back to its device when dropped.
pub struct Lease<T: Any + Send> {
    value: Option<Box<T>>,
    resources: Arc<Resources>,
}

impl Gpu {
    /// A `T` that this device has used before, or else a new one from `make`.
    pub fn lease<T: Any + Send>(&self, make: impl FnOnce() -> Result<T>) -> Result<Lease<T>> {
        let shelved = {
            let mut shelf = self.resources.shelf.lock();
            let index = shelf.iter().rposition(|(kind, _)| *kind == TypeId::of::<T>());
            index.and_then(|index| shelf.remove(index).1.downcast().ok())
        };
        let value = shelved.map_or_else(|| make().map(Box::new), Ok)?;
        Ok(Lease { value: Some(value), resources: self.resources.clone() })
    }
}

impl<T: Any + Send> Deref for Lease<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.value.as_ref().expect("it is taken only on drop")
    }
}

impl<T: Any + Send> DerefMut for Lease<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.value.as_mut().expect("it is taken only on drop")
    }
}

impl<T: Any + Send> Drop for Lease<T> {
    fn drop(&mut self) {
        self.resources
            .shelf
            .lock()
            .extend(self.value.take().map(|value| (TypeId::of::<T>(), value as _)));
    }
}
