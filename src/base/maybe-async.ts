export type MaybeAsync<T> = T | Promise<T>;

/** Like `then`, but a value that is already there is handled at once, without a promise. */
export function andThen<T, U>(value: MaybeAsync<T>, handle: (value: T) => MaybeAsync<U>): MaybeAsync<U> {
  return value instanceof Promise ? value.then(handle) : handle(value);
}
