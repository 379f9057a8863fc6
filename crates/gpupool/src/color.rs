//! The pool's methods for coloring graphs.

use gpupool_workloads::color;

use crate::{Color, Colored, Graph, Options, Outcome, Pool, Result};

impl Pool {
    /// Colors a graph with as few colors as it can find. Unless `options` has a time limit, it stops
    /// after [`Color::default_time`]; the same call then goes on from its checkpoint.
    ///
    /// ```
    /// use gpupool::{Color, Graph, Observer, Options, Pool};
    ///
    /// let ring = Graph::from_edges(5, &[[0, 1], [1, 2], [2, 3], [3, 4], [4, 0]], &Observer::default())?;
    /// let colored = Pool::new("cpu")?.color(&ring, &Color::default(), &Options::default())?.result;
    /// assert_eq!((colored.colors, colored.optimal), (3, true));
    /// # Ok::<(), gpupool::Error>(())
    /// ```
    pub fn color(
        &self,
        graph: &Graph,
        request: &Color,
        options: &Options,
    ) -> Result<Outcome<Colored>> {
        let Outcome { mut result, run } = self.color_all(&[graph], request, options)?;
        Ok(Outcome { result: result.remove(0), run })
    }

    /// The same for several graphs, which share the devices and the time.
    pub fn color_all(
        &self,
        graphs: &[&Graph],
        request: &Color,
        options: &Options,
    ) -> Result<Outcome<Vec<Colored>>> {
        let (result, run, receipt) = color::run(self.runtime(), graphs, request, options)?;
        receipt.delivered();
        Ok(Outcome { result, run })
    }
}
