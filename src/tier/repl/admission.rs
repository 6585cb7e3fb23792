//! Links an input, and has it take over its names.
//!
//! Nothing that old code can see changes before the input is linked, and all has changed before its constructors run.

use std::sync::Arc;

use hashbrown::HashMap;

use super::names::{Definition, Target};
use super::stub::Stub;
use super::{Input, Repl};
use crate::compile::{Declaration, Shape};
use crate::error::{Code, Named, Result, error};
use crate::session::{ModuleId, Session, SymbolId};

struct Admission<'a> {
    repl: &'a Arc<Repl>,
    session: &'a Session,
    module: ModuleId,
    /// What to do about each name, should the link miss it.
    remedies: HashMap<Box<[u8]>, Remedy>,
}

enum Remedy {
    /// It is a function, which may be defined later.
    Await(Shape),
    /// The input defines it, and an ordinary module that the input needs cannot wait for that to take effect.
    List(SymbolId),
}

/// After a failure, removing the module undoes all of it.
pub fn run(repl: &Arc<Repl>, session: &Session, module: ModuleId, declarations: Vec<Declaration>) -> Result<()> {
    let mut records = repl.records();
    records.last_serial += 1;
    let serial = records.last_serial;
    records.inputs.insert(module, Input { serial, ..Input::default() });
    records.order.insert(serial, module);
    drop(records);

    let mut admission = Admission { repl, session, module, remedies: HashMap::new() };
    let (own_symbols, mut definitions) = (session.unlisted_symbols(module)?, Vec::new());
    for Declaration { name, is_definition, shape } in declarations {
        match own_symbols.get(&name) {
            Some(&own) => definitions.push((admission.define(&name, shape, own)?, name)),
            // The host's passes have dropped it.
            None if is_definition => {}
            None => admission.refer_to(name, shape)?,
        }
    }
    let for_hook = repl.clone();
    session.when_linked(module, Box::new(move |session| for_hook.take_over(session, definitions)))?;
    admission.link()?;
    repl.trim(module);
    Ok(())
}

impl Admission<'_> {
    fn define(&mut self, name: &[u8], shape: Shape, own: SymbolId) -> Result<Definition> {
        self.session.check_listable(own)?;
        let target = match (&shape, self.current(name)) {
            (Shape::Function(_), _) => self.stub(name, &shape)?,
            (Shape::Variable { layout: Some(_), .. }, Some((current, home))) if current == shape => home,
            (Shape::Variable { .. }, _) => Target { module: self.module, symbol: own },
        };
        self.pin(name, target)?;
        self.remedies.insert(name.into(), Remedy::List(target.symbol));
        Ok(Definition { input: self.module, shape, own, target, overwritten: Vec::new(), is_cut_off: false })
    }

    fn refer_to(&mut self, name: Box<[u8]>, shape: Shape) -> Result<()> {
        match (&shape, self.current(&name)) {
            (_, Some((current, target))) if shape.accepts(&current) => self.pin(&name, target),
            // It is as when two functions that call each other get new signatures, one after the other.
            (Shape::Function(_), Some(_)) => self.pin(&name, self.stub(&name, &shape)?),
            (Shape::Variable { .. }, Some((current, _))) => {
                Err(error!(UndefinedSymbol, "{} is declared as {shape}, but is {current}", Named(&name)).about(&name))
            }
            (Shape::Function(_), None) => {
                self.remedies.insert(name, Remedy::Await(shape));
                Ok(())
            }
            (Shape::Variable { .. }, None) => Ok(()),
        }
    }

    /// Only a link can tell what the archives, the generators and the process have.
    fn link(&mut self) -> Result<()> {
        loop {
            let failure = match self.session.try_linking(self.module) {
                Err(failure) if failure.code() == Code::UndefinedSymbol => failure,
                outcome => return outcome,
            };
            let remedies =
                Vec::from_iter(failure.symbols().iter().filter_map(|it| self.remedies.remove_entry(&it[..])));
            if remedies.is_empty() {
                return self.session.link_module(self.module);
            }
            for (name, remedy) in remedies {
                match remedy {
                    Remedy::Await(shape) => self.pin(&name, self.stub(&name, &shape)?)?,
                    Remedy::List(symbol) => self.session.list(self.repl.library, &name, Some(symbol))?,
                }
            }
        }
    }

    fn current(&self, name: &[u8]) -> Option<(Shape, Target)> {
        self.repl.records().names.get(name)?.current().map(|it| (it.shape.clone(), it.target))
    }

    fn stub(&self, name: &[u8], shape: &Shape) -> Result<Target> {
        let known = self.repl.records().names.get(name).and_then(|it| Some(it.stub(shape)?.target));
        known.map(Ok).unwrap_or_else(|| {
            let stub = Stub::new(self.repl, self.session, name, shape)?;
            let target = stub.target;
            self.repl.records().names.entry(name.into()).or_default().add_stub(stub);
            Ok(target)
        })
    }

    fn pin(&self, name: &[u8], target: Target) -> Result<()> {
        let inputs = &mut self.repl.records().inputs;
        let is_anothers_variable = target.module != self.module && inputs.contains_key(&target.module);
        if let Some(input) = inputs.get_mut(&self.module) {
            input.names.push(name.into());
            input.needs.extend(is_anothers_variable.then_some(target.module));
        }
        self.session.pin(self.module, target.symbol)
    }
}

impl Repl {
    fn take_over(&self, session: &Session, definitions: Vec<(Definition, Box<[u8]>)>) -> Result<()> {
        let records = &mut *self.records();
        for (definition, name) in definitions {
            records.inputs.entry(definition.input).and_modify(|input| input.remembered += 1);
            records.names.entry(name.clone()).or_default().push(session, self.library, &name, definition)?;
        }
        Ok(())
    }
}
