// The schemas hold the fields that slim.ts reads, with their numbers in the generated.proto files of k8s.io/api.

import type { Schema } from '../kube/protobuf.js';
import type { Kind } from './objects.js';

const METADATA: Schema = {
  1: ['name', 'string'],
  3: ['namespace', 'string'],
  9: ['deletionTimestamp', {}],
  11: ['labels', 'map'],
};
const PORT: Schema = { 1: ['name', 'string'], 2: ['protocol', 'string'], 3: ['port', 'number'] };
const SERVICE_SPEC: Schema = {
  1: ['ports', PORT, 'repeated'],
  3: ['clusterIP', 'string'],
  4: ['type', 'string'],
  5: ['externalIPs', 'string', 'repeated'],
  10: ['externalName', 'string'],
  18: ['clusterIPs', 'string', 'repeated'],
};
const LOAD_BALANCER: Schema = { 1: ['ingress', { 1: ['ip', 'string'], 2: ['hostname', 'string'] }, 'repeated'] };
const ENDPOINT: Schema = {
  1: ['addresses', 'string', 'repeated'],
  2: ['conditions', { 1: ['ready', 'boolean'] }],
  3: ['hostname', 'string'],
  4: ['targetRef', { 3: ['name', 'string'] }],
};

export const SCHEMAS: Record<Kind, Schema> = {
  Namespace: { 1: ['metadata', METADATA] },
  Service: {
    1: ['metadata', { ...METADATA, 12: ['annotations', 'map'] }],
    2: ['spec', SERVICE_SPEC],
    3: ['status', { 1: ['loadBalancer', LOAD_BALANCER] }],
  },
  EndpointSlice: {
    1: ['metadata', METADATA],
    2: ['endpoints', ENDPOINT, 'repeated'],
    3: ['ports', PORT, 'repeated'],
    4: ['addressType', 'string'],
  },
  Pod: {
    1: ['metadata', METADATA],
    3: ['status', { 1: ['phase', 'string'], 5: ['hostIP', 'string'], 6: ['podIP', 'string'] }],
  },
};
