//! A tree in which each path of keys is stored once.

use std::cmp::Ordering;
use std::hash::Hash;
use std::mem;
use std::ops::Deref;

use hashbrown::HashTable;
use rustc_hash::FxHashSet;

use super::adjacency::Adjacency;
use super::short_hash::ShortHash;

/// Most nodes have few children, and a list of them is found without a cache miss.
const LISTED_CHILDREN: usize = 6;
/// Node 0 is no one's child, so it ends a list.
const END_OF_LIST: u32 = 0;

/// Dereferences to its nodes, among which a parent comes before its children.
#[derive(Clone)]
pub struct PathTree<Key, Value> {
    nodes: Vec<TreeNode<Key, Value>>,
    /// Finds a root, or a child that is not listed, without a second copy of its parent and key.
    slots: HashTable<NodeSlot>,
}

#[derive(Clone)]
struct NodeSlot {
    hash: ShortHash,
    id: u32,
}

#[derive(Clone)]
pub struct TreeNode<Key, Value> {
    pub parent: Option<u32>,
    /// 0 for a root.
    pub depth: u32,
    pub key: Key,
    pub value: Value,
    listed_child: u32,
    listed_sibling: u32,
}

/// Where a new node is to be entered.
enum Vacancy {
    ListOf(u32),
    Slot(ShortHash),
}

impl<Key, Value> Default for PathTree<Key, Value> {
    fn default() -> Self {
        Self::with_capacity(0)
    }
}

impl<Key: Eq + Hash, Value: Default> PathTree<Key, Value> {
    /// The id of a node's child, or of a root, which is added if it is new.
    #[inline]
    pub fn child(&mut self, parent: Option<u32>, key: Key) -> u32 {
        let id = self.nodes.len() as u32;
        let mut listed_sibling = END_OF_LIST;
        match self.search(parent, &key) {
            Ok(known) => return known,
            Err(Vacancy::ListOf(parent)) => {
                listed_sibling = mem::replace(&mut self.nodes[parent as usize].listed_child, id);
            }
            Err(Vacancy::Slot(hash)) => {
                let slot = NodeSlot { hash, id };
                self.slots
                    .insert_unique(hash.widened(), slot, |slot| slot.hash.widened());
            }
        }
        self.nodes.push(TreeNode {
            parent,
            depth: parent.map_or(0, |parent| self.nodes[parent as usize].depth + 1),
            key,
            value: Value::default(),
            listed_child: END_OF_LIST,
            listed_sibling,
        });
        id
    }

    /// The last node of a path from a root, which is added as far as it is new.
    #[inline]
    pub fn path(&mut self, keys: impl IntoIterator<Item = Key>) -> Option<u32> {
        let keys = keys.into_iter();
        keys.fold(None, |parent, key| Some(self.child(parent, key)))
    }

    /// As [`Self::path`], if it is there already.
    pub fn known_path(&self, keys: impl IntoIterator<Item = Key>) -> Option<u32> {
        let mut node = None;
        for key in keys {
            node = Some(self.search(node, &key).ok()?);
        }
        node
    }

    #[inline]
    fn search(&self, parent: Option<u32>, key: &Key) -> Result<u32, Vacancy> {
        if let Some(parent) = parent {
            let mut id = self.nodes[parent as usize].listed_child;
            for _ in 0..LISTED_CHILDREN {
                if id == END_OF_LIST {
                    return Err(Vacancy::ListOf(parent));
                }
                let child = &self.nodes[id as usize];
                if child.key == *key {
                    return Ok(id);
                }
                id = child.listed_sibling;
            }
        }

        let hash = ShortHash::of(&(parent, key));
        let is_wanted = |slot: &NodeSlot| {
            let node = || &self.nodes[slot.id as usize];
            slot.hash == hash && node().parent == parent && node().key == *key
        };
        let slot = self.slots.find(hash.widened(), is_wanted);
        slot.map(|slot| slot.id).ok_or(Vacancy::Slot(hash))
    }

    #[inline]
    pub fn value_mut(&mut self, id: u32) -> &mut Value {
        &mut self.nodes[id as usize].value
    }

    /// Takes in the paths of another tree, with their keys changed. Returns their new ids.
    pub fn absorb(
        &mut self,
        other: Self,
        change_key: impl Fn(Key) -> Key,
        add: impl Fn(&mut Value, Value),
    ) -> Vec<u32> {
        let mut new_ids: Vec<u32> = Vec::with_capacity(other.len());
        let Self { nodes, slots } = other;
        drop(slots);
        for node in nodes {
            let parent = node.parent.map(|parent| new_ids[parent as usize]);
            let id = self.child(parent, change_key(node.key));
            add(self.value_mut(id), node.value);
            new_ids.push(id);
        }
        new_ids
    }
}

impl<Key, Value> PathTree<Key, Value> {
    pub fn with_capacity(nodes: usize) -> Self {
        Self {
            nodes: Vec::with_capacity(nodes),
            slots: HashTable::new(),
        }
    }

    /// A node, and then each of its ancestors.
    pub fn path_up(&self, id: u32) -> impl Iterator<Item = &TreeNode<Key, Value>> {
        let parent_of = |node: &&TreeNode<Key, Value>| Some(&self.nodes[node.parent? as usize]);
        std::iter::successors(Some(&self.nodes[id as usize]), parent_of)
    }

    /// The ids in depth-first order, with siblings sorted.
    pub fn depth_first(
        &self,
        compare: impl Fn(&TreeNode<Key, Value>, &TreeNode<Key, Value>) -> Ordering,
    ) -> Vec<u32> {
        let children = self.children();
        let later_first =
            |left: &u32, right: &u32| compare(&self[*right as usize], &self[*left as usize]);
        let mut order = Vec::with_capacity(self.len());
        let mut pending = Vec::from_iter(self.roots());
        pending.sort_unstable_by(later_first);
        while let Some(id) = pending.pop() {
            order.push(id);
            let first_child = pending.len();
            pending.extend(children.of(id));
            pending[first_child..].sort_unstable_by(later_first);
        }
        order
    }

    pub(crate) fn roots(&self) -> impl Iterator<Item = u32> {
        let nodes = (0..).zip(&self.nodes);
        nodes.filter_map(|(id, node)| node.parent.is_none().then_some(id))
    }

    pub(crate) fn children(&self) -> Adjacency {
        let nodes = (0..).zip(&self.nodes);
        let edges = nodes.filter_map(|(id, node)| Some((node.parent?, id)));
        Adjacency::new(self.len(), edges)
    }

    /// Adds each node's value to those of all its ancestors.
    pub fn sum_upwards(&mut self, add_child: impl Fn(&mut Value, &Value)) {
        for id in (0..self.len()).rev() {
            let (earlier, rest) = self.nodes.split_at_mut(id);
            if let Some(parent) = rest[0].parent {
                add_child(&mut earlier[parent as usize].value, &rest[0].value);
            }
        }
    }
}

impl<Key, Value> Deref for PathTree<Key, Value> {
    type Target = [TreeNode<Key, Value>];

    fn deref(&self) -> &Self::Target {
        &self.nodes
    }
}

/// What lies on the current path of a depth-first walk. It tells recursion from a first visit.
pub struct OnPath<Item> {
    items: FxHashSet<Item>,
    entered: Vec<(u32, Item)>,
}

impl<Item> Default for OnPath<Item> {
    fn default() -> Self {
        Self {
            items: FxHashSet::default(),
            entered: Vec::new(),
        }
    }
}

impl<Item: Clone + Eq + Hash> OnPath<Item> {
    /// Moves on to a node, and forgets what is not of its ancestors.
    pub fn visit(&mut self, depth: u32) {
        while let Some((_, item)) = self.entered.pop_if(|(entered, _)| *entered >= depth) {
            self.items.remove(&item);
        }
    }

    /// Adds an item of the node at `depth`. Returns false if it is on the path already.
    pub fn enter(&mut self, depth: u32, item: Item) -> bool {
        let is_new = self.items.insert(item.clone());
        if is_new {
            self.entered.push((depth, item));
        }
        is_new
    }
}
