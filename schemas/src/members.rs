//! The children of an entity.

use std::ops::Range;

use bevy_ecs::entity::Entity;

/// An ordered list of entities. One spawned batch is held as a range, which costs nothing per
/// member.
#[derive(Clone, Debug, Default)]
pub struct Members {
    first: u32,
    in_range: u32,
    /// What follows the range: empty unless a despawn left holes for the batch to fill.
    scattered: Box<[Entity]>,
}

impl Members {
    /// How many there are.
    #[inline]
    pub fn len(&self) -> usize {
        self.in_range as usize + self.scattered.len()
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The member at this position.
    #[inline]
    pub fn get(&self, index: usize) -> Option<Entity> {
        match index.checked_sub(self.in_range as usize) {
            None => Entity::from_raw_u32(self.first + index as u32),
            Some(rest) => self.scattered.get(rest).copied(),
        }
    }

    /// The members at these positions, such as the instructions of one block.
    #[inline]
    pub fn range(&self, positions: Range<usize>) -> impl Iterator<Item = Entity> + Clone + '_ {
        positions.map_while(|position| self.get(position))
    }

    /// The members, in order.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Entity> + Clone + '_ {
        (self.first..self.first + self.in_range)
            .filter_map(Entity::from_raw_u32)
            .chain(self.scattered.iter().copied())
    }
}

impl FromIterator<Entity> for Members {
    fn from_iter<I: IntoIterator<Item = Entity>>(entities: I) -> Self {
        let mut entities = entities.into_iter().peekable();
        let first = entities.peek().map_or(0, |entity| entity.index_u32());
        let mut in_range = 0;
        while entities
            .next_if(|entity| Entity::from_raw_u32(first + in_range) == Some(*entity))
            .is_some()
        {
            in_range += 1;
        }
        Self {
            first,
            in_range,
            scattered: entities.collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use bevy_ecs::world::World;

    use super::*;

    #[test]
    fn keeps_order_when_indices_are_not_contiguous() {
        let mut world = World::new();
        let all: Vec<Entity> = (0..6).map(|_| world.spawn_empty().id()).collect();
        let picked = [all[1], all[2], all[5], all[0]];
        let members: Members = picked.into_iter().collect();
        assert_eq!(members.iter().collect::<Vec<_>>(), picked);
        assert_eq!(members.get(1), Some(all[2]));
        assert_eq!(members.get(3), Some(all[0]));
        assert_eq!(members.get(4), None);
        assert_eq!(members.range(1..3).collect::<Vec<_>>(), picked[1..3]);
    }
}
