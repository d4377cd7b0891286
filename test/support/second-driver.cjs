// Gives the tests driver 6.20 while src keeps its own, as in an application that has Mongoose 8.
const TESTS = __dirname.replace(/support$/, '');

module.exports = (name, options) => {
  const isSecond = name === 'mongodb' && options.basedir.startsWith(TESTS);
  return options.defaultResolver(isSecond ? 'mongodb-6' : name, options);
};
