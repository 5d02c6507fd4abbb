import { NONE, pushTo } from '../base/lists.js';
import { isWithin, MAX_SCANNED_ZONES, type Name, suffixesOf } from '../wire/name.js';

export interface Found<Group> {
  readonly zone: Name;
  readonly group: Group;
}

/** Gathers a directive's lines by their zones, so that a query meets only those that may apply to it. */
export class ZoneGroups<Group> {
  private readonly byZone = new Map<Name, Group[]>();
  private few: Name[] = [];
  private readonly byText = new Map<string, Group>();
  /** Lines without zones of their own all have their block's list, which may be long. */
  private readonly byList = new Map<readonly Name[], Group>();

  constructor(private readonly newGroup: () => Group) {}

  groupOf(zones: readonly Name[]): Group {
    const group = this.byList.get(zones) ?? this.byText.get(zones.join()) ?? this.add(zones);
    this.byList.set(zones, group);
    return group;
  }

  /** Longer zones come first. A group is found once for each of its zones that holds the name. */
  find(name: Name): Found<Group>[] {
    const found: Found<Group>[] = [];
    for (const zone of this.byZone.size > MAX_SCANNED_ZONES ? suffixesOf(name) : this.few)
      if (isWithin(name, zone)) for (const group of this.byZone.get(zone) ?? NONE) found.push({ zone, group });
    return found;
  }

  private add(zones: readonly Name[]): Group {
    const group = this.newGroup();
    this.byText.set(zones.join(), group);
    for (const zone of zones) pushTo(this.byZone, zone, group);
    if (this.byZone.size <= MAX_SCANNED_ZONES) this.few = [...this.byZone.keys()].sort((a, b) => b.length - a.length);
    return group;
  }
}
