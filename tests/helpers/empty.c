/* Linked in ways that cannot take a preload. */
int main(void)
{
    return 7;
}
