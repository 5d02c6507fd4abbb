import { Type } from '../wire/protocol.js';
import { addressType } from '../wire/records.js';
import { MultiMap } from './multi-map.js';
import { type EndpointSlice, endpointLabel, isAlias, type ReadyEndpoint } from './objects.js';

/** An endpoint, with the slice that gives its ports. */
interface Member {
  readonly slice: EndpointSlice;
  readonly endpoint: ReadyEndpoint;
}

/** The endpoints of one large Service, arranged so that a question about one, or about none, does not walk them all. */
export class EndpointIndex {
  /** How many endpoints have each type of address. */
  readonly counts = new Map<number, number>([
    [Type.A, 0],
    [Type.AAAA, 0],
  ]);
  private readonly members = new Map<EndpointSlice, Member[]>();
  private readonly byLabel = new MultiMap<Member>();

  named(label: string): readonly Member[] {
    return this.byLabel.get(label);
  }

  update(slice: EndpointSlice, sign: 1 | -1): void {
    const members = this.members.get(slice) ?? slice.endpoints.map((endpoint) => ({ slice, endpoint }));
    if (sign > 0) this.members.set(slice, members);
    else this.members.delete(slice);
    for (const member of members) {
      const { address } = member.endpoint;
      this.byLabel.update(endpointLabel(member.endpoint), member, sign);
      if (isAlias(address)) continue;
      const type = addressType(address);
      this.counts.set(type, (this.counts.get(type) ?? 0) + sign);
    }
  }
}
