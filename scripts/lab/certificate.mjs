import { join } from 'node:path';

/** Returns the paths of a new key and its self-signed certificate. `altName` is such as `IP:127.0.0.1`. */
export async function makeCertificate(lab, directory, commonName, altName) {
  const [key, certificate] = [join(directory, 'key.pem'), join(directory, 'certificate.pem')];
  const names = ['-subj', `/CN=${commonName}`, '-addext', `subjectAltName=${altName}`];
  const files = ['-keyout', key, '-out', certificate];
  await lab.run(['openssl', 'req', '-x509', '-newkey', 'rsa:2048', '-nodes', '-days', '2', ...names, ...files]);
  return [key, certificate];
}
