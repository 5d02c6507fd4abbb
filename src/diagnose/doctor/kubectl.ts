import type * as Yaml from 'js-yaml';
import { require } from '../../base/package.js';
import { commandLine, shellWord } from './shell.js';

/** Writes commands for the cluster that was examined, which need not be kubectl's current one. */
export class Kubectl {
  private readonly program: readonly string[];

  constructor({ kubeconfig, context }: { kubeconfig?: string; context?: string }) {
    this.program = [
      'kubectl',
      ...(kubeconfig === undefined ? [] : ['--kubeconfig', kubeconfig]),
      ...(context === undefined ? [] : ['--context', context]),
    ];
  }

  command(namespace: string | undefined, ...words: readonly string[]): string {
    return commandLine(...this.program, ...(namespace ? ['-n', namespace] : []), ...words);
  }

  apply(object: object): string {
    const { dump }: typeof Yaml = require('js-yaml');
    const yaml = dump(object, { noRefs: true, skipInvalid: true, quotingType: '"', lineWidth: -1 });
    return `echo ${shellWord(`\n${yaml}`)} | ${this.command(undefined, 'apply', '-f', '-')}`;
  }
}
