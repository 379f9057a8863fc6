//! Reads a text file's numbers as triples, a qbsolv file, a matrix or a graph.

use gpupool_runtime::{Observer, Result};

use super::QuboFormat;
use super::terms::{Place, Terms, check_count};
use super::text_file::TextFile;
use crate::search::Score;
use crate::text::Line;

impl TextFile<'_> {
    pub fn qubo(&self, format: Option<QuboFormat>) -> Result<Terms> {
        match format.map_or_else(|| self.format(), Ok)? {
            QuboFormat::Triples => self.triples(),
            QuboFormat::Qbsolv => self.qbsolv(),
            QuboFormat::Matrix => self.matrix(),
        }
    }

    fn format(&self) -> Result<QuboFormat> {
        let (first, last) = (&self.rows[0], &self.rows[self.rows.len() - 1]);
        let threes = self.rows.iter().filter(|row| row.cells.len() == 3).count();
        match (first.cells.len(), self.rows.len()) {
            _ if self.problem.is_some() => Ok(QuboFormat::Qbsolv),
            _ if self.is_square => Ok(QuboFormat::Matrix),
            (3, _) if self.vartype.is_some() || self.weight_column().is_some() => Ok(QuboFormat::Triples),
            // The fourth line may be the numbers that pandas gives to columns.
            (3, count @ (3 | 4)) if threes == count && (count == 3 || self.has_numbered_columns() && !first.text.contains(' ')) => Err(self.error(
                None,
                "these lines of three numbers could be triples or a matrix: say which with --format triples or --format matrix",
            )),
            (2, 2..) if last.cells.len() == 3 && threes == self.rows.len() - 1 => Err(self.error(
                Some(first),
                "expected `i j weight`, and found 2 values; if this is a graph, use `search maxcut`",
            )),
            _ if 2 * threes >= self.rows.len() => Ok(QuboFormat::Triples),
            _ => Ok(QuboFormat::Matrix),
        }
    }

    /// Which of three named columns holds the weights, if their names tell.
    fn weight_column(&self) -> Option<usize> {
        let names = <[&str; 3]>::try_from(&self.names[..]).ok()?;
        let weights = ["w", "weight", "value", "bias", "coefficient", "coupling"];
        let named = names.iter().position(|name| weights.contains(&&*name.to_lowercase()));
        let pairs = [["i", "j"], ["u", "v"], ["row", "col"], ["source", "target"]];
        let labels = pairs.into_iter().find(|pair| pair.iter().all(|label| names.contains(label)));
        named.or_else(|| {
            labels.and_then(|labels| names.iter().position(|name| !labels.contains(name)))
        })
    }

    fn triple(&self, row: &Line) -> Result<(i64, i64, Score)> {
        match (self.weight_column().unwrap_or(2), &row.cells[..]) {
            (0, [weight, i, j]) | (1, [i, weight, j]) | (_, [i, j, weight]) => {
                Ok((self.whole(row, i)?, self.whole(row, j)?, self.weight(row, weight)?))
            }
            _ => Err(self.error(
                Some(row),
                format!("expected `i j weight`, and found {} values", row.cells.len()),
            )),
        }
    }

    fn triples(&self) -> Result<Terms> {
        let mut terms = Terms::default();
        for row in &self.rows {
            let (i, j, weight) = self.triple(row)?;
            self.at(row, terms.add(i, j, weight, Place::Line(row.number)))?;
        }
        Ok(terms)
    }

    fn qbsolv(&self) -> Result<Terms> {
        let form = "expected `p qubo TOPOLOGY MAX_NODES NODES COUPLERS`";
        let problem = self.problem.as_ref().ok_or_else(|| self.error(self.rows.first(), form))?;
        let [_, _, _, _, nodes, couplers] = problem.cells[..] else {
            return Err(self.error(Some(problem), form));
        };
        let terms = self.triples()?;
        self.check_length(
            &self.rows,
            self.whole(problem, nodes)?.saturating_add(self.whole(problem, couplers)?),
            problem,
        )?;
        Ok(terms)
    }

    fn check_length(&self, rows: &[Line], promised: i64, header: &Line) -> Result<()> {
        let found = rows.len() as i64;
        if found == promised {
            return Ok(());
        }
        let cause =
            format!("line {} promises {promised} entries, and there are {found}", header.number);
        let cause = if found < promised { format!("the file is cut off: {cause}") } else { cause };
        Err(self.error(rows.last().or(Some(header)), cause))
    }

    /// Whether the first line is 0, 1, 2, ... above a square, as pandas writes a matrix with no index.
    fn has_numbered_columns(&self) -> bool {
        let first = &self.rows[0].cells;
        self.rows.len() == first.len() + 1
            && first.iter().zip(0..).all(|(cell, j)| cell.parse() == Ok(j))
    }

    fn matrix(&self) -> Result<Terms> {
        let (n, rows) =
            (self.rows[0].cells.len(), &self.rows[usize::from(self.has_numbered_columns())..]);
        self.at(&self.rows[0], check_count(n))?;
        let mut terms = Terms::default();
        for (row, i) in rows.iter().zip(0..) {
            if row.cells.len() != n {
                let cause =
                    format!("this row has {} values, and the first has {}", row.cells.len(), n);
                return Err(self.error(Some(row), cause));
            }
            for (cell, j) in row.cells.iter().zip(0..).filter(|_| rows.len() == n) {
                terms.add(i, j, self.weight(row, cell)?, Place::Line(row.number))?;
            }
        }
        if rows.len() != n {
            let cause = format!(
                "a matrix with {n} columns needs {n} rows, and this has {}; triples need 3 columns",
                rows.len()
            );
            return Err(self.error(rows.last(), cause));
        }
        Ok(terms)
    }

    pub fn graph(&self, observer: &Observer) -> Result<Terms> {
        let (header, edges) = self.rows.split_first().expect("there is a row");
        let [vertices, promised] = header.cells[..] else {
            return Err(self.error(Some(header), "expected `VERTICES EDGES`"));
        };
        let (vertices, promised) = (self.whole(header, vertices)?, self.whole(header, promised)?);
        self.at(header, check_count(vertices.max(0) as usize))?;
        let mut terms = Terms::default();
        (1..=vertices).try_for_each(|vertex| terms.declare(vertex))?;
        let unweighted = edges.iter().all(|edge| edge.cells.len() == 2);
        for edge in edges {
            let (u, v, weight) = match edge.cells[..] {
                [u, v] if unweighted => (self.whole(edge, u)?, self.whole(edge, v)?, 1.into()),
                _ => self.triple(edge)?,
            };
            if let Some(stray) = [u, v].into_iter().find(|vertex| !(1..=vertices).contains(vertex))
            {
                let cause = format!(
                    "edge {u}-{v} names vertex {stray}, but the header says vertices 1 to {vertices}"
                );
                return Err(self.error(Some(edge), cause));
            }
            if u == v {
                observer.notice(format!(
                    "{}:{}: dropping a self loop, which no cut crosses",
                    self.path.display(),
                    edge.number
                ));
            } else {
                terms.add(u, v, weight, Place::Line(edge.number))?;
            }
        }
        self.check_length(edges, promised, header)?;
        Ok(terms)
    }
}
