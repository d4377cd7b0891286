import pLimit from 'p-limit';
import { listCollections } from '../../mongo/collections.js';
import { ownDatabase } from '../../mongo/database.js';
import type { Series } from '../../series/series.js';
import { exportName } from './generations.js';

/** The names of the series' copies, in every database that the template stands for. */
export async function listCopies(series: Series, template: string): Promise<string[]> {
  const { db } = series;
  const naming = series.naming.withAllUnits();
  const nameFor = (key: string): string => template.replaceAll('{period}', key);
  let databases = [template];
  if (template.includes('{period}')) {
    const filter = { name: { $regex: `^${nameFor('\\d{4}[\\dW]*')}$` } };
    const listed = await ownDatabase(db)
      .admin()
      .listDatabases({ filter, nameOnly: true, authorizedDatabases: true });
    databases = listed.databases.map(({ name }) => name);
  }
  const found = await pLimit(8).map(databases, async (database) => {
    const collections = await listCollections(ownDatabase(db, database), naming.filter);
    return collections.flatMap((collection) => {
      const name = exportName(collection.name);
      const period = naming.periodOf(name);
      return period && nameFor(period.key) === database ? name : [];
    });
  });
  return found.flat();
}
