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
use crate::session::{Dependency, ModuleId, Session, SymbolId};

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
    let (mut own_symbols, mut definitions) = (session.unlisted_symbols(module)?, Vec::new());
    for declaration in declarations {
        let known = repl.known_target(&declaration);
        let Declaration { name, is_definition, is_optional, shape } = declaration;
        match own_symbols.remove(&name) {
            Some(own) => definitions.push((admission.define(&name, shape, known, own)?, name)),
            // The host's passes have dropped it.
            None if is_definition => {}
            None => admission.refer_to(name, shape, known, is_optional)?,
        }
    }
    // The rest are its own copies of outdated inline functions.
    own_symbols.into_values().try_for_each(|copy| session.pin(module, copy))?;
    let for_hook = repl.clone();
    session.when_linked(module, Box::new(move |session| for_hook.take_over(session, definitions)))?;
    admission.link()?;
    repl.trim(session, module);
    Ok(())
}

impl Admission<'_> {
    fn define(&mut self, name: &[u8], shape: Shape, known: Option<Target>, own: SymbolId) -> Result<Definition> {
        self.session.check_listable(own)?;
        let target = match (known, &shape) {
            (Some(target), _) => target,
            (None, Shape::Function(_)) => self.stub(name, &shape)?,
            (None, Shape::Variable { .. }) => Target { module: self.module, symbol: own },
        };
        self.pin(name, target)?;
        self.remedies.insert(name.into(), Remedy::List(target.symbol));
        Ok(Definition { input: self.module, shape, own, target, overwritten: Vec::new(), is_cut_off: false })
    }

    fn refer_to(&mut self, name: Box<[u8]>, shape: Shape, known: Option<Target>, is_optional: bool) -> Result<()> {
        match (known, &shape, self.repl.current_shape(&name)) {
            // The input will not go through the stub, but another's copy of one of its inline functions may.
            (Some(stub), _, None) if is_optional || self.session.is_defined_in(self.repl.library, &name) => {
                self.note_use(&name, stub);
                self.session.hold(self.module, stub.symbol, Dependency::Strong);
                Ok(())
            }
            (Some(target), ..) => self.pin(&name, target),
            // It is as when two functions that call each other get new signatures, one after the other.
            (None, Shape::Function(_), Some(_)) => self.pin(&name, self.stub(&name, &shape)?),
            (None, Shape::Variable { .. }, Some(current)) => {
                Err(error!(UndefinedSymbol, "{} is declared as {shape}, but is {current}", Named(&name)).about(&name))
            }
            (None, Shape::Function(_), None) => {
                self.remedies.insert(name, Remedy::Await(shape));
                Ok(())
            }
            (None, Shape::Variable { .. }, None) => Ok(()),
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
        self.note_use(name, target);
        self.session.pin(self.module, target.symbol)
    }

    fn note_use(&self, name: &[u8], target: Target) {
        let inputs = &mut self.repl.records().inputs;
        let is_anothers_variable = target.module != self.module && inputs.contains_key(&target.module);
        if let Some(input) = inputs.get_mut(&self.module) {
            input.names.push(name.into());
            input.needs.extend(is_anothers_variable.then_some(target.module));
        }
    }
}

impl Repl {
    /// The stub, home or definition that there is already for a declaration.
    pub(super) fn known_target(&self, declaration: &Declaration) -> Option<Target> {
        let (records, shape) = (self.records(), &declaration.shape);
        let name = records.names.get(&declaration.name)?;
        let will_do = |current: &&Definition| match shape {
            _ if !declaration.is_definition => shape.accepts(&current.shape),
            Shape::Variable { layout, .. } => layout.is_some() && current.shape == *shape,
            Shape::Function(_) => false,
        };
        name.current().filter(will_do).map(|it| it.target).or_else(|| Some(name.stub(shape)?.target))
    }

    fn take_over(&self, session: &Session, definitions: Vec<(Definition, Box<[u8]>)>) -> Result<()> {
        let records = &mut *self.records();
        for (definition, name) in definitions {
            records.inputs.entry(definition.input).and_modify(|input| input.remembered += 1);
            records.names.entry(name.clone()).or_default().push(session, self.library, &name, definition)?;
        }
        Ok(())
    }
}
