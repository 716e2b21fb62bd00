/**
 * Cases that repeat others with another runtime or setting, and would take `npm test` past its 15 minutes.
 * `npm run reproduce -- thorough` runs the tests with them.
 */
export function ifThorough(...cases) {
  return process.env.SHOAL_THOROUGH ? cases : [];
}
