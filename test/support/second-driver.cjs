// Gives the tests driver 6.20 while src keeps its own, as in an application that has Mongoose 8.
const { dirname, sep } = require('node:path');

const TESTS = dirname(__dirname) + sep;

module.exports = (name, options) => {
  const isSecond = name === 'mongodb' && (options.basedir + sep).startsWith(TESTS);
  return options.defaultResolver(isSecond ? 'mongodb-6' : name, options);
};
