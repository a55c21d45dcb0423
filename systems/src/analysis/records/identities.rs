//! Names the binaries that a profile mentions, as the tables do.

use dynoscope_schemas::{Address, AddressSpace, Endpoint};

use crate::binary::Binary;
use crate::profile::Location;
use crate::resolve::BoundProfile;

/// An address in any binary of the profile.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct BinaryAddress<'a> {
    pub binary_id: Option<&'a str>,
    pub address: Option<Address>,
    pub space: AddressSpace,
}

impl<'a> BinaryAddress<'a> {
    const UNKNOWN: Self = Self {
        binary_id: None,
        address: None,
        space: AddressSpace::Link,
    };

    pub fn link(binary_id: &'a str, address: Address) -> Self {
        Self {
            binary_id: Some(binary_id),
            address: Some(address),
            space: AddressSpace::Link,
        }
    }
}

/// For each space of the profile that is a mapped object: its `binary_id`, and what its offsets
/// are.
pub struct Identities(Vec<Option<(String, AddressSpace)>>);

impl Identities {
    pub fn new(bound: &BoundProfile) -> Self {
        let spaces = &bound.profile.spaces;
        let identity = |space| {
            spaces.as_object(space)?;
            bound.identity(space)
        };
        Self((0..spaces.all().len() as u32).map(identity).collect())
    }

    /// `binary` is the one that the endpoint was resolved against.
    pub fn of_endpoint<'a>(&'a self, binary: &'a Binary, endpoint: Endpoint) -> BinaryAddress<'a> {
        match endpoint {
            Endpoint::Here(address) => BinaryAddress::link(binary.id(), address),
            Endpoint::Other { space, offset, .. } => self.of_location(Location { space, offset }),
            _ => BinaryAddress::UNKNOWN,
        }
    }

    pub fn of_location(&self, location: Location) -> BinaryAddress<'_> {
        match &self.0[location.space as usize] {
            Some((binary_id, space)) => BinaryAddress {
                binary_id: Some(binary_id),
                address: Some(Address(location.offset)),
                space: *space,
            },
            None => BinaryAddress::UNKNOWN,
        }
    }
}
