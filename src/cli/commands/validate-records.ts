import { OperatorError } from '../../base/errors.js';
import { memoryLimit } from '../../base/limits.js';
import { plural } from '../../base/text.js';
import { MIB } from '../../base/units.js';
import type { Kind } from '../../cluster/objects.js';
import { type RecordsSink, readRecordsFile } from '../../cluster/records-file.js';
import { describeFault, type Slimmed, UNFILTERED } from '../../cluster/slim.js';
import { paint, printJson, printLines } from '../output.js';

const MAX_WARNINGS = 200;
const SHIPPED_LIMIT_MIB = 256;

class Tally implements RecordsSink {
  readonly services = new Set<string>();
  readonly warnings: string[] = [];

  add(kind: Kind, key: string): void {
    if (kind === 'Service') this.services.add(key);
  }

  onFault(kind: Kind, slimmed: Slimmed, place: string): void {
    if (this.warnings.length < MAX_WARNINGS) this.warnings.push(place + describeFault(kind, slimmed));
    else this.warnings[MAX_WARNINGS] = 'further faults are left out';
  }
}

export async function validateRecords(file: string, json: boolean | undefined): Promise<number> {
  try {
    const { sink, neededBytes, warning } = await readRecordsFile(file, {
      filter: UNFILTERED,
      memoryLimit: memoryLimit(),
      newSink: () => new Tally(),
    });
    const [services, memoryMiB] = [sink.services.size, Math.ceil(neededBytes / MIB)];
    const warnings = [...sink.warnings, ...(warning ? [warning] : [])];
    if (memoryMiB > SHIPPED_LIMIT_MIB)
      warnings.push(`a resolver with the shipped memory limit of ${SHIPPED_LIMIT_MIB} MiB would refuse ${file}`);
    const verdict = `${file} is valid: ${plural(services, 'Service')}, served in about ${memoryMiB} MiB`;
    if (json) printJson({ records: { services, memoryMiB }, warnings, errors: [] });
    else printLines([...warnings.map((text) => paint('yellow', text)), paint('green', verdict)]);
    return 0;
  } catch (error) {
    if (!(error instanceof OperatorError)) throw error;
    if (json) printJson({ records: null, warnings: [], errors: [error.message] });
    else printLines([paint('red', error.message), paint('red', `${file} is refused`)]);
    return 1;
  }
}
