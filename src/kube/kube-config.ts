// We use only this class of client-node. The build makes this module a second file, which is loaded on demand.
export { KubeConfig } from '@kubernetes/client-node/dist/config.js';
