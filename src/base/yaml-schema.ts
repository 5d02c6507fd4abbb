import type * as Yaml from 'js-yaml';

// kubectl reads YAML 1.1 with go-yaml, in which `no` is false and `010` is eight. A date stays the text that it was.

const TRUE = /^(y|Y|yes|Yes|YES|true|True|TRUE|on|On|ON)$/;
const FALSE = /^(n|N|no|No|NO|false|False|FALSE|off|Off|OFF)$/;
const INTEGER = /^([-+]?)(0x[\da-f]+|0b[01]+|0o?[0-7]+|0|[1-9]\d*)$/i;
const FLOAT = /^[-+]?(\.\d+|\d+(\.\d*)?)(e[-+]?\d+)?$/i;

function numberOf(text: string | null): number | undefined {
  if (!text || !/^[-+.\d]/.test(text)) return undefined;
  const plain = text.replaceAll('_', '');
  const [, sign, digits] = INTEGER.exec(plain) ?? [];
  if (digits) return (sign === '-' ? -1 : 1) * Number(digits.replace(/^0(?=\d)/, '0o'));
  return FLOAT.test(plain) && Number.isFinite(Number(plain)) ? Number(plain) : undefined;
}

export function kubectlSchema({ FAILSAFE_SCHEMA, Type }: typeof Yaml): Yaml.Schema {
  const scalar = (tag: string, resolve: (text: string) => boolean, construct: (text: string) => unknown) =>
    new Type(`tag:yaml.org,2002:${tag}`, { kind: 'scalar', resolve, construct });
  const number = (tag: string) => scalar(tag, (text) => numberOf(text) !== undefined, numberOf);
  return FAILSAFE_SCHEMA.extend({
    implicit: [
      scalar(
        'null',
        (text) => /^(~|null|Null|NULL|)$/.test(text ?? ''),
        () => null,
      ),
      scalar(
        'bool',
        (text) => TRUE.test(text) || FALSE.test(text),
        (text) => TRUE.test(text),
      ),
      number('int'),
      scalar('merge', (text) => text === '<<', String),
    ],
    explicit: [number('float'), scalar('binary', Boolean, atob), scalar('timestamp', Boolean, String)],
  });
}
